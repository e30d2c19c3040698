package admission

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-k8s/berth/pkg/engine/guard"
	"github.com/berth-k8s/berth/pkg/kube"
)

func liveMiB() float64 {
	var stats runtime.MemStats
	// The second collection empties the pools.
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}

// The guards remember answers about nodes, and a pod is not yet validated when it asks.
func TestAPodsTextDoesNotOutliveItsReview(t *testing.T) {
	padding := strings.Repeat("x", 250_000)
	for name, pod := range map[string]string{
		"a long node name":         `{"spec":{"nodeSelector":{"kubernetes.io/hostname":"%d` + padding + `"}}}`,
		"a name after a long text": `{"spec":{"nodeSelector":{"a":"` + padding + `","kubernetes.io/hostname":"node-%d"}}}`,
		"a long device name":       `{"spec":{"containers":[{"resources":{"limits":{"example.com/gpu-%d` + padding + `":"1"}}}]}}`,
	} {
		t.Run(name, func(t *testing.T) {
			h, _ := newHandler(t, everyPod)
			facts := newWarmFacts()
			facts.nodes = guard.NewNodes([]kube.Node{{
				Name: "gpu", Labels: kube.LabelsOf(map[string]string{"a": "b", "example.com/disk": "ssd"}), Devices: kube.Amounts{{Resource: "example.com/gpu", Value: 1}},
			}})
			h.config.Facts = facts
			before := liveMiB()
			for i := range 50 {
				require.True(t, responseOf(t, post(h.Mutate, reviewOf("/Pod", fmt.Sprintf(pod, i)))).Allowed)
			}
			assert.Less(t, liveMiB()-before, 4.0, "the pods' text takes 12 MiB")
			runtime.KeepAlive(h)
		})
	}
}
