package cluster

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-k8s/berth/pkg/engine"
)

func isCached[V any](t *testing.T, watched *table[V], object runtime.Object) bool {
	watched.followed = true
	require.NoError(t, watched.put(object))
	return watched.get(keyOf(object.(metav1.Object))) != nil
}

func TestAWatchKeepsNoLargeTextOfATenant(t *testing.T) {
	f, _ := factsAnswering(t, http.StatusNotFound)
	for size, want := range map[int]bool{40: true, 20_000: false} {
		text, labels := strings.Repeat("x", size), map[string]string{engine.EnabledLabel: "true"}
		for i := range size / 10 {
			labels[fmt.Sprint(text[:40], "/", text[:30], i)] = "x"
		}
		setting := metadataOf("shop", "web", "1", map[string]string{engine.ProfileKey: text})
		owned := metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{Name: text, Controller: new(true)}}}
		for name, deployment := range map[string]*appsv1.Deployment{
			"setting":  {ObjectMeta: setting.ObjectMeta},
			"owner":    {ObjectMeta: owned},
			"selector": {Spec: appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}}},
		} {
			assert.Equal(t, want, isCached(t, deployments(f), deployment), name)
		}
		for resource, application := range f.applications {
			assert.Equal(t, want, isCached(t, application.open("v1"), setting), resource)
		}
		assert.Equal(t, want, isCached(t, f.rollouts.open("v1"), setting), "rollout")
		assert.Equal(t, want, isCached(t, f.claims, &corev1.PersistentVolumeClaim{Spec: corev1.PersistentVolumeClaimSpec{VolumeName: text}}), "claim")
		assert.Equal(t, want, isCached(t, f.namespaces, &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: "shop", Labels: labels}}), "namespace")
	}
}
