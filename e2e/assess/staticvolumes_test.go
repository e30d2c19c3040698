package assess

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/controlplane"
)

const staticClass = `
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: static}
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: probe}
spec: {storageClassName: static, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`

func staticVolume(name, node string) string {
	return fmt.Sprintf(`---
apiVersion: v1
kind: PersistentVolume
metadata: {name: %s}
spec:
  storageClassName: static
  accessModes: [ReadWriteOnce]
  capacity: {storage: 1Gi}
  local: {path: /mnt/%[1]s}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [%s]}]}]}}
`, name, node)
}

// waitSpreads waits until a pod with an unbound claim of the static class would get that sort of spread.
func (s *stage) waitSpreads(namespace string, want corev1.UnsatisfiableConstraintAction) {
	s.Helper()
	probe := controlplane.NewPod("probe", map[string]string{"app": "probe"})
	probe.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "probe"}}}}
	s.eventually(func() error {
		pod, err := cluster.Client.CoreV1().Pods(namespace).Create(s.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil && pod.Spec.TopologySpreadConstraints[0].WhenUnsatisfiable != want {
			return fmt.Errorf("the spread is not %s", want)
		}
		return err
	})
}

func TestAClassThatProvisionsNothingHasVolumesOnSomeNodesOnly(t *testing.T) {
	const namespace = "disks"
	nodes := controlplane.Pool{Name: "disks", Zones: []string{"a", "b", "c"}}.Nodes()
	s := newStage(t, nodes...)
	s.namespace(namespace)
	t.Cleanup(func() { s.empty(namespace) })
	s.setRules(rulesetOf("{name: spread, match: {namespaces: disks}, topologyPolicy: spreadAcrossZones}"))
	s.apply(namespace, staticClass)
	s.apply(namespace, staticVolume("a1", nodes[0].Name)+staticVolume("a2", nodes[0].Name)+staticVolume("b1", nodes[1].Name))

	// A hard spread would count zone c, where no replica can go.
	s.waitSpreads(namespace, corev1.ScheduleAnyway)
	s.apply(namespace, statefulSet("db", 3, "static"))
	s.bound(namespace, 3)
	s.requireClean(namespace, 3)

	// The selector stays, as for a pool that is scaled to zero, and the reports say what the pod waits for.
	s.setRules(rulesetOf(
		"{name: spread, match: {namespaces: disks}, topologyPolicy: spreadAcrossZones}",
		"{name: far, match: {selector: {matchLabels: {app: far}}}, nodeSelector: {topology.kubernetes.io/zone: c}}",
	))
	s.apply(namespace, statefulSet("far", 1, "static"))
	reason, err := cluster.WaitUnschedulable(t.Context(), namespace, "far-0")
	require.NoError(t, err)
	require.Contains(t, reason, "didn't find available persistent volumes")
	const cause = "storage class static: has no suitable volume there, and provisions none"
	assert.Contains(t, s.audit(namespace, 1), cause)
	explained := s.run("", "explain", "-n", namespace, "pod/far-0").Stdout
	assert.Contains(t, explained, cause)
	assert.Contains(t, explained, "in reach of a volume of storage class static")

	// Volumes that are in use count too: a pod that finds them all taken only waits for room.
	s.apply(namespace, staticVolume("c1", nodes[2].Name))
	s.bound(namespace, 4)
	s.waitSpreads(namespace, corev1.DoNotSchedule)
}
