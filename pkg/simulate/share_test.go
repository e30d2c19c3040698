package simulate

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func TestAPodHasItsOwnRequestsWhicheverComesBefore(t *testing.T) {
	const one = "containers: [{name: c, resources: {requests: {cpu: 1}}}]"
	pods := map[string]int64{
		"spec: {" + one + "}": 1000,
		"spec: {containers: [{name: c, resources: {requests: {cpu: 2}}}]}":                               2000,
		"spec: {" + one + ", overhead: {cpu: 2}}":                                                        3000,
		"spec: {" + one + ", initContainers: [{name: i, resources: {requests: {cpu: 4}}}]}":              4000,
		"spec: {" + one + ", resources: {requests: {cpu: 5}}}":                                           5000,
		"spec: {" + one + "}, status: {containerStatuses: [{name: c, resources: {requests: {cpu: 6}}}]}": 6000,
	}
	for first := range pods {
		for second, want := range pods {
			var s Snapshot
			for _, text := range []string{first, second} {
				var pod corev1.Pod
				require.NoError(t, yaml.UnmarshalStrict([]byte("{"+text+"}"), &pod))
				require.NoError(t, s.Add(&pod))
			}
			assert.Equal(t, want, s.Pods[1].Requests.Of(corev1.ResourceCPU), "%s after %s", second, first)
		}
	}
}
