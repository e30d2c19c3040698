package kube

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestSelectorKeysAreTheSameFromJSONAndFromTypes(t *testing.T) {
	selector := &metav1.LabelSelector{
		MatchLabels:      map[string]string{"app": "db"},
		MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "shard", Operator: metav1.LabelSelectorOpIn, Values: []string{"0"}}},
	}
	for _, typed := range []runtime.Object{
		&appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{Selector: selector}},
		&batchv1.CronJob{Spec: batchv1.CronJobSpec{JobTemplate: batchv1.JobTemplateSpec{Spec: batchv1.JobSpec{Selector: selector}}}},
	} {
		data, err := json.Marshal(typed)
		require.NoError(t, err)
		read, err := ReadObject(data)
		require.NoError(t, err)
		converted, err := ObjectOf(typed)
		require.NoError(t, err)
		assert.Equal(t, []string{"app", "shard"}, read.SelectorKeys)
		assert.Equal(t, read.SelectorKeys, converted.SelectorKeys)
	}
}
