package serve

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/process"
)

// peakHeap is the most heap that the replica has ever mapped, in MiB. Unlike
// its resident size, the race detector leaves that about as it is.
func (r replica) peakHeap() float64 {
	const name = "go_memstats_heap_sys_bytes "
	size, err := strconv.ParseFloat(strings.TrimPrefix(r.series(name)[0], name), 64)
	require.NoError(r.t, err)
	r.t.Logf("peak heap: %.0f MiB", size/(1<<20))
	return size / (1 << 20)
}

func (s site) createMany(count int, create func(name string) error) {
	var group errgroup.Group
	group.SetLimit(8)
	for i := range count {
		group.Go(func() error { return create(fmt.Sprint("many-", i)) })
	}
	require.NoError(s.t, group.Wait())
}

// This test is not parallel, since every replica would read its CronJobs.
func TestLargeSettingsCountButAreNotCached(t *testing.T) {
	s := newSite(t, "large-settings")
	cronJobs := cluster.Client.BatchV1().CronJobs(s.apps)
	padded := "pool=batch" + strings.Repeat(" ", 250_000)
	template := corev1.PodTemplateSpec{Spec: controlplane.NewPod("job", nil).Spec}
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	s.createMany(400, func(name string) error {
		_, err := cronJobs.Create(t.Context(), &batchv1.CronJob{
			ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{"berth.dev/node-selector": padded}},
			Spec:       batchv1.CronJobSpec{Schedule: "@daily", JobTemplate: batchv1.JobTemplateSpec{Spec: batchv1.JobSpec{Template: template}}},
		}, metav1.CreateOptions{})
		return err
	})
	r := s.serve()
	assert.Less(t, r.peakHeap(), 100.0, "the annotations alone take that much")
	require.NoError(t, cronJobs.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))

	r.comesToCache(s.ownedPod("web", "berth.dev/node-selector", "pool=small"), "pool=small")
	r.comesToSelect(s.ownedPod("web", "berth.dev/node-selector", padded), "pool=batch")
	r.comesToCache(s.ownedPod("web", "berth.dev/node-selector", "pool=small"), "pool=small")
}

func TestDenseConfigMapsAreDeniedInBoundedMemory(t *testing.T) {
	t.Parallel()
	s := newSite(t, "dense")
	r := s.serve()
	var posting sync.WaitGroup
	// The first is over the limit on values, and the others just within one of the limits.
	for _, rules := range []string{strings.Repeat("{},", 349_000), strings.Repeat("{},", 49_000), strings.Repeat("1,", 249_000)} {
		posting.Go(func() {
			// Berth checks one at a time, and on a busy machine tells the last to come back.
			assert.NoError(t, process.Eventually(t.Context(), func(context.Context) error {
				response, err := r.validate(berth.RulesConfigMap("dense", "apiVersion: berth.dev/v1\nkind: Ruleset\nrules: ["+rules+"]"))
				if err != nil && strings.Contains(err.Error(), "503") {
					return err
				}
				assert.True(t, err == nil && !response.Allowed, "want a denial, got %v, %v", response, err)
				return nil
			}))
		})
	}
	posting.Wait()
	assert.Less(t, r.peakHeap(), 200.0)
}

func TestManyConfigMapsComeAndGoWithTheirCopies(t *testing.T) {
	t.Parallel()
	const count = 300
	s := newSite(t, "many")
	configMaps := cluster.Client.CoreV1().ConfigMaps(s.home)
	s.createMany(count, func(name string) error {
		cm := berth.RulesConfigMap(name, poolRule(name, "db"))
		cm.Namespace = s.home
		_, err := configMaps.Create(t.Context(), cm, metav1.CreateOptions{})
		return err
	})
	r := s.serve()
	r.comesToReport(fmt.Sprint("berth_rules ", count))
	require.NoError(t, configMaps.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "berth.dev/ruleset"}))
	r.comesToReport("berth_rules 0")
	s.comesToStore()
}
