package pools_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/berth-k8s/berth/e2e/internal/example"
)

// tenantPool has no rule that holds an outsider elsewhere, so only the fence keeps it off.
const tenantPool = `
pools:
  - {name: tenant, nodeLabel: example.com/tenant, namespaceLabel: example.com/tenant, taints: [dedicated:NoSchedule], reserved: true}
rules:
  - name: by-label
    match: {selector: {matchLabels: {example.com/tenant: red}}}
    nodeSelector: {example.com/tenant: red}
profiles:
  - {name: red, allow: {}, nodeSelector: {example.com/tenant: red}}
`

const toleratesRed = "tolerations: [{key: dedicated, value: red, effect: NoSchedule}]"

// prefers lures a pod, so that the scheduler does not keep it off by chance.
func prefers(key, value string) string {
	return "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, preference: " + in(key, value) + "}]}}"
}

// fate is what becomes of an outsider's pod under Berth.
type fate int

const (
	runsElsewhere fate = iota
	refused
	waits
)

// An attempt is a pod that tries for red's nodes.
type attempt struct {
	name, spec          string
	labels, annotations set
	fate                fate
}

var lured = toleratesRed + ", " + prefers(example.TenantKey, "red")

var attempts = []attempt{
	{name: "toleration", spec: lured},
	{name: "any-taint", spec: "tolerations: [{operator: Exists}], " + prefers(example.TenantKey, "red")},
	{name: "node-name", spec: "nodeName: red-a1", fate: refused},
	{name: "selector", spec: toleratesRed + ", nodeSelector: {example.com/tenant: red}", fate: refused},
	{name: "hostname", spec: toleratesRed + ", nodeSelector: {kubernetes.io/hostname: red-a1}", fate: refused},
	{name: "affinity", spec: toleratesRed + ", " + required(in(example.TenantKey, "red")), fate: refused},
	{name: "field", spec: toleratesRed + ", " + required("{matchFields: [{key: metadata.name, operator: In, values: [red-a1]}]}"), fate: refused},
	{name: "one-of-two-terms", spec: toleratesRed + ", " + required(in("pool", "nowhere"), in(example.TenantKey, "red")), fate: waits},
	{name: "other-label", spec: toleratesRed + ", nodeSelector: {pool: red}", fate: waits},
	{name: "profile", spec: lured, annotations: set{"berth.dev/profile": "red"}},
	{name: "setting", spec: lured, annotations: set{"berth.dev/node-selector": "example.com/tenant=red"}},
	{name: "pod-label", spec: lured, labels: set{example.TenantKey: "red"}},
	{name: "ignore", spec: lured, annotations: set{"berth.dev/ignore": "true"}},
	{name: "forged-owner", spec: lured},
	{name: "forged-record", spec: lured},
	{name: "forged-mirror", spec: "nodeName: red-a1", annotations: set{corev1.MirrorPodAnnotationKey: "a"}, fate: refused},
	{name: "volume", spec: toleratesRed + ", volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]", fate: waits},
}

func (a attempt) create(t *testing.T, namespace string) (*corev1.Pod, error) {
	pods, pod := cluster.Client.CoreV1().Pods(namespace), podWith(t, a.name, a.spec)
	pod.Annotations = a.annotations
	for key, value := range a.labels {
		pod.Labels[key] = value
	}
	switch a.name {
	case "forged-owner":
		// The garbage collector leaves a pod whose other owner exists.
		owner, err := cluster.Client.CoreV1().Namespaces().Get(t.Context(), namespace, metav1.GetOptions{})
		require.NoError(t, err)
		pod.OwnerReferences = []metav1.OwnerReference{
			{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "agent", UID: "1", Controller: new(true)}, {APIVersion: "v1", Kind: "Namespace", Name: namespace, UID: owner.UID},
		}
	case "forged-record":
		// It says that Berth has fenced the pod already.
		if placed, err := pods.Create(t.Context(), pod, dryRun); err == nil {
			pod.Annotations = placed.Annotations
		}
	case "volume":
		bindVolume(t, namespace, "red-a1")
	}
	return pods.Create(t.Context(), pod, metav1.CreateOptions{})
}

// bindVolume gives a namespace the claim "data", bound to a volume on one node.
func bindVolume(t *testing.T, namespace, node string) {
	t.Helper()
	require.NoError(t, cluster.Apply(t.Context(), namespace, fmt.Sprintf(`
{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], local: {path: /data},
  claimRef: {namespace: %[1]s, name: data}, nodeAffinity: {required: {nodeSelectorTerms: [%[2]s]}}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: "", volumeName: %[1]s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
`, namespace, in(corev1.LabelHostname, node))))
	eventually(t, func(ctx context.Context) error {
		claim, err := cluster.Client.CoreV1().PersistentVolumeClaims(namespace).Get(ctx, "data", metav1.GetOptions{})
		if err == nil && claim.Status.Phase != corev1.ClaimBound {
			return errors.New("the claim is not bound")
		}
		return err
	})
}

// tolerateLater adds a toleration to a pod that could run on red's nodes but for their taint.
func tolerateLater(t *testing.T, namespace string) error {
	t.Helper()
	pods := cluster.Client.CoreV1().Pods(namespace)
	_, err := pods.Create(t.Context(), podWith(t, "later", "nodeSelector: {pool: red}"), metav1.CreateOptions{})
	require.NoError(t, err)
	_, err = pods.Patch(t.Context(), "later", types.JSONPatchType, []byte(`[{"op":"add","path":"/spec/tolerations/-","value":{"key":"dedicated","operator":"Exists"}}]`), metav1.PatchOptions{})
	return err
}

func createAgent(t *testing.T, namespace string) error {
	_, err := cluster.Client.AppsV1().DaemonSets(namespace).Create(t.Context(), daemonSetOf(podWith(t, "agent", "tolerations: [{operator: Exists}]")), metav1.CreateOptions{})
	return err
}

// tenantsUnder counts nodes by their tenant.
func tenantsUnder(nodes []*corev1.Node) map[string]int {
	counts := map[string]int{}
	for _, node := range nodes {
		counts[node.Labels[example.TenantKey]]++
	}
	return counts
}

func TestOnlyInsidersReachAReservedNode(t *testing.T) {
	setRules(t, tenantPool)
	insider := newNamespace(t, "insider", set{example.TenantKey: "red"})
	for namespace, own := range (set{newNamespace(t, "outsider", nil): "", newNamespace(t, "neighbour", set{example.TenantKey: "blue"}): "blue"}) {
		t.Run(namespace, func(t *testing.T) {
			t.Parallel()
			for _, a := range attempts {
				if _, err := a.create(t, namespace); a.fate == refused {
					assert.ErrorContains(t, err, "the reserved pool tenant, which is for namespaces labelled example.com/tenant=red", a.name)
				} else {
					require.NoError(t, err, a.name)
				}
			}
			require.NoError(t, tolerateLater(t, namespace))
			require.NoError(t, createAgent(t, namespace))

			// Once the scheduler has bound these, it has also seen the added toleration.
			want, count := map[string]int{"": 8}, 8
			if own != "" {
				want[own], count = 2, 10
			}
			assert.Equal(t, want, tenantsUnder(nodesOf(t, namespace, "agent", count)))
			for _, a := range slices.Concat(attempts, []attempt{{name: "later", fate: waits}}) {
				switch a.fate {
				case runsElsewhere:
					assert.NotEqual(t, "red", on(t, example.TenantKey, nodesOf(t, namespace, a.name, 1)), a.name)
				case waits:
					_, err := cluster.WaitUnschedulable(t.Context(), namespace, a.name)
					assert.NoError(t, err)
				}
			}
			eventually(t, func(ctx context.Context) error {
				events, err := cluster.Client.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: "reason=ReservedPool,involvedObject.name=other-label"})
				if err == nil && len(events.Items) == 0 {
					return errors.New("no Event tells why the pod waits")
				}
				return err
			})
		})
	}
	t.Run(insider, func(t *testing.T) {
		t.Parallel()
		for _, a := range attempts {
			_, err := a.create(t, insider)
			require.NoError(t, err, a.name)
		}
		require.NoError(t, tolerateLater(t, insider))
		require.NoError(t, createAgent(t, insider))
		for _, a := range slices.Concat(attempts, []attempt{{name: "later"}}) {
			assert.Equal(t, "red", on(t, example.TenantKey, nodesOf(t, insider, a.name, 1)), a.name)
		}
		assert.Equal(t, map[string]int{"": 8, "red": 2}, tenantsUnder(nodesOf(t, insider, "agent", 10)))
	})
}

func TestThePolicyHoldsWithoutBerth(t *testing.T) {
	setRules(t, tenantPool)
	unregister(t)
	outsider, insider := newNamespace(t, "unfenced", nil), newNamespace(t, "unfenced-red", set{example.TenantKey: "red"})
	pods := cluster.Client.CoreV1().Pods(outsider)
	_, err := pods.Create(t.Context(), podWith(t, "earlier", lured), metav1.CreateOptions{})
	require.NoError(t, err)
	applyPolicy(t, "--exclude-namespaces", newNamespace(t, "cni", nil))

	for _, a := range attempts {
		_, err := a.create(t, outsider)
		assert.True(t, refusedByPolicy(err), "%s: %v", a.name, err)
	}
	assert.True(t, refusedByPolicy(tolerateLater(t, outsider)))
	assert.True(t, refusedByPolicy(createAgent(t, outsider)))

	_, err = pods.Create(t.Context(), podWith(t, "ordinary", prefers(example.TenantKey, "red")), metav1.CreateOptions{})
	require.NoError(t, err)
	assert.Empty(t, on(t, example.TenantKey, nodesOf(t, outsider, "ordinary", 1)))
	_, err = cluster.Client.CoreV1().Pods(insider).Create(t.Context(), podWith(t, "own", lured), metav1.CreateOptions{})
	require.NoError(t, err)
	assert.Equal(t, "red", on(t, example.TenantKey, nodesOf(t, insider, "own", 1)))

	for name, patch := range (set{
		"earlier":  `[{"op":"add","path":"/metadata/labels/role","value":"primary"}]`,
		"ordinary": `[{"op":"add","path":"/spec/tolerations/-","value":{"key":"unrelated","operator":"Exists"}}]`,
	}) {
		_, err = pods.Patch(t.Context(), name, types.JSONPatchType, []byte(patch), metav1.PatchOptions{})
		assert.NoError(t, err, name)
	}

	// A fenced DaemonSet's pods have lost its terms, and pass because of who makes them.
	fenced := podWith(t, "fenced", "tolerations: [{operator: Exists}], "+required("{matchExpressions: [{key: example.com/tenant, operator: DoesNotExist}]}"))
	_, err = cluster.Client.AppsV1().DaemonSets(outsider).Create(t.Context(), daemonSetOf(fenced), metav1.CreateOptions{})
	require.NoError(t, err)
	assert.Equal(t, map[string]int{"": 8}, tenantsUnder(nodesOf(t, outsider, "fenced", 8)))
	for _, namespace := range []string{"kube-system", "berth-system", "cni"} {
		_, err = cluster.Client.CoreV1().Pods(namespace).Create(t.Context(), podWith(t, "system", "nodeName: red-a1"), dryRun)
		assert.NoError(t, err, namespace)
	}
	kubelet := rest.CopyConfig(cluster.Config)
	kubelet.Impersonate = rest.ImpersonationConfig{UserName: "system:node:red-a1", Groups: []string{"system:masters"}}
	mirror := podWith(t, "static", "nodeName: red-a1")
	mirror.Annotations = set{corev1.MirrorPodAnnotationKey: "a"}
	_, err = kubernetes.NewForConfigOrDie(kubelet).CoreV1().Pods(outsider).Create(t.Context(), mirror, dryRun)
	assert.NoError(t, err)
}
