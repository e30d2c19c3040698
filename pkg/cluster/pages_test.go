package cluster

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestPagesShrinkForLargeObjectsAndGrowAgain(t *testing.T) {
	const count = 1000
	sizes := map[int]int{300: maxPageBytes + 1, 301: maxPageBytes / 2, 302: maxPageBytes / 2}
	limits := make(chan int, count)
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		from, _ := strconv.Atoi(r.URL.Query().Get("continue"))
		limit, _ := strconv.Atoi(r.URL.Query().Get("limit"))
		limits <- limit
		list := corev1.ConfigMapList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}}
		for i := from; i < min(from+limit, count); i++ {
			list.Items = append(list.Items, corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i)}, Data: map[string]string{"k": strings.Repeat("x", sizes[i])},
			})
		}
		if from+limit < count {
			list.Continue = strconv.Itoa(from + limit)
		}
		_ = json.NewEncoder(w).Encode(list)
	})
	seen := 0
	_, err := client.coreSource("configmaps").each(t.Context(), "", "", func(object runtime.Object) error {
		assert.Equal(t, strconv.Itoa(seen), object.(*corev1.ConfigMap).Name)
		seen++
		return nil
	})
	require.NoError(t, err)
	assert.Equal(t, count, seen)
	var asked []int
	for range len(limits) {
		asked = append(asked, <-limits)
	}
	assert.Contains(t, asked, 1)
	assert.Equal(t, pageSize, asked[len(asked)-1])
}
