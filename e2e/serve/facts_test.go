package serve

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-k8s/berth/e2e/internal/berth"
)

// ownedPod makes a Deployment with a setting, and its ReplicaSet, and returns a pod of theirs.
func (s site) ownedPod(name, key, value string) *corev1.Pod {
	s.t.Helper()
	const workload = `
apiVersion: apps/v1
kind: %[1]s
metadata: {name: %[2]s, %[3]s}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: example.invalid/app}]}}
`
	apps := cluster.Client.AppsV1()
	s.apply(s.apps, workload, "Deployment", name, fmt.Sprintf("annotations: {%s: %q}", key, value))
	deployment, err := apps.Deployments(s.apps).Get(s.t.Context(), name, metav1.GetOptions{})
	require.NoError(s.t, err)
	s.apply(s.apps, workload, "ReplicaSet", name+"-1",
		fmt.Sprintf("ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: %s, uid: %s, controller: true}]", name, deployment.UID))
	replicaSet, err := apps.ReplicaSets(s.apps).Get(s.t.Context(), name+"-1", metav1.GetOptions{})
	require.NoError(s.t, err)

	pod := s.pod(map[string]string{"app": "web"})
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: replicaSet.Name, UID: replicaSet.UID, Controller: new(true)}}
	return pod
}

// comesToCache waits until a pod gets its node selector with no live read.
func (r replica) comesToCache(pod *corev1.Pod, want string) {
	r.t.Helper()
	r.eventually(func() error {
		before := r.series("berth_live_reads_total")
		if err := r.selects(pod, want); err != nil {
			return err
		}
		if after := r.series("berth_live_reads_total"); !slices.Equal(before, after) {
			return fmt.Errorf("live reads went from %q to %q", before, after)
		}
		return nil
	})
}

func TestWhatWasMadeAMomentAgoCountsAndIsSoonCached(t *testing.T) {
	t.Parallel()
	s := newSite(t, "fresh")
	r := s.serve()
	for i := range 10 {
		s.apps = fmt.Sprint("fresh-", i)
		require.NoError(t, cluster.CreateNamespace(t.Context(), s.apps, berth.Enabled()))
		require.NoError(t, r.selects(s.ownedPod("web", "berth.dev/node-selector", "pool=web"), "pool=web"))
	}
	pod := s.ownedPod("web", "berth.dev/node-selector", "pool=edited")
	r.comesToCache(pod, "pool=edited")

	pod.OwnerReferences[0].UID = "another"
	require.NoError(t, r.selects(pod, ""), "an owner that does not exist is no error")
	r.comesToReport(`berth_live_reads_total{resource="replicasets.apps",result="found"}`)
}

func TestNamespaceModes(t *testing.T) {
	t.Parallel()
	s := newSite(t, "modes")
	s.writeRules("main", poolRule("main", "db"))
	require.NoError(t, cluster.CreateNamespace(t.Context(), "modes-plain", nil))
	require.NoError(t, cluster.CreateNamespace(t.Context(), "modes-out", map[string]string{"berth.dev/enabled": "false"}))
	for _, test := range []struct{ args, placed []string }{
		{nil, []string{"modes"}},
		{[]string{"--namespaces=all", "--exclude-namespaces=modes"}, []string{"modes-plain"}},
	} {
		r := s.serve(test.args...)
		for _, namespace := range []string{"modes", "modes-plain", "modes-out", "modes-absent", "kube-system", s.home} {
			pod, want := s.pod(nil), ""
			if pod.Namespace = namespace; slices.Contains(test.placed, namespace) {
				want = "main=db"
			}
			assert.NoError(t, r.selects(pod, want), "%s with %q", namespace, test.args)
		}
	}
}

func TestACRDMayComeBeForbiddenAndGo(t *testing.T) {
	t.Parallel()
	s := newSite(t, "crd")
	r := s.serve(s.account())
	pod := s.pod(map[string]string{"application": "spilo", "cluster-name": "db"})
	r.comesToCache(pod, "")

	resource := schema.GroupVersionResource{Group: "acid.zalan.do", Version: "v1", Resource: "postgresqls"}
	require.NoError(t, cluster.InstallCRD(t.Context(), resource, "postgresql"))
	s.apply(s.apps, "apiVersion: acid.zalan.do/v1\nkind: postgresql\nmetadata: {name: db, annotations: {berth.dev/node-selector: disk=ssd}}")
	r.comesToReport(`berth_application_objects_forbidden{resource="postgresqls.acid.zalan.do"} 1`)
	assert.Contains(t, r.Log(), "Forbidden to watch")
	require.NoError(t, r.selects(pod, ""))

	s.grant("zalando", resource.Group, resource.Resource)
	r.comesToCache(pod, "disk=ssd")
	r.comesToReport(`berth_application_objects_forbidden{resource="postgresqls.acid.zalan.do"} 0`)

	crds := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	require.NoError(t, cluster.Dynamic.Resource(crds).Delete(t.Context(), resource.GroupResource().String(), metav1.DeleteOptions{}))
	r.comesToCache(pod, "")
}

func TestHelmReleasesAreReadOnlyWithCozystack(t *testing.T) {
	t.Parallel()
	s := newSite(t, "cozystack")
	resource := schema.GroupVersionResource{Group: "helm.toolkit.fluxcd.io", Version: "v2", Resource: "helmreleases"}
	require.NoError(t, cluster.InstallCRD(t.Context(), resource, "HelmRelease"))
	release := func(name string) *corev1.Pod {
		lineage := map[string]string{
			"apps.cozystack.io/application.group": "apps.cozystack.io", "apps.cozystack.io/application.kind": "Redis", "apps.cozystack.io/application.name": name,
		}
		s.apply(s.apps, `
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: odd-prefix-%s, labels: %s, annotations: {apps.cozystack.io-berth.dev/node-selector: pool=cache}}
spec: {values: {password: hunter2, nodeSelector: {disktype: ssd, pool: weaker}}}
`, name, mustJSON(lineage))
		return s.pod(lineage)
	}
	old := release("old")
	require.NoError(t, s.serve().selects(old, ""))

	r := s.serve("--cozystack", "--log-level=debug")
	r.comesToCache(old, "disktype=ssd,pool=cache")
	require.NoError(t, r.selects(release("new"), "disktype=ssd,pool=cache"))
	require.NoError(t, cluster.Dynamic.Resource(resource).Namespace(s.apps).Delete(t.Context(), "odd-prefix-old", metav1.DeleteOptions{}))
	r.comesToSelect(old, "")
	r.comesToReport(`berth_live_reads_total{resource="helmreleases.helm.toolkit.fluxcd.io",result="absent"}`)
	assert.NotContains(t, r.Log(), "hunter2")
}

func TestAFactThatCannotBeHadFailsTheReview(t *testing.T) {
	t.Parallel()
	s := newSite(t, "unknown")
	r := s.serve(s.account())
	require.NoError(t, cluster.Client.RbacV1().ClusterRoleBindings().Delete(t.Context(), s.home+"-built-in", metav1.DeleteOptions{}))
	pod := s.pod(nil)
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "db", UID: "1", Controller: new(true)}}
	r.eventually(func() error {
		if _, err := r.admit(pod); err == nil || err.Error() != "POST /mutate: 500 Internal Server Error" {
			return fmt.Errorf("want status 500, got %w", err)
		}
		return nil
	})
	assert.NoError(t, r.selects(s.pod(nil), ""), "cached facts still serve")
}

func TestRepeatedWarningsAreOneEventOnTheOwner(t *testing.T) {
	t.Parallel()
	s := newSite(t, "events")
	r := s.serve()
	dry := s.ownedPod("dry", "berth.dev/topology-policy", "spreadAcrossZone")
	response, err := r.post("/mutate", reviewOf("Pod", s.apps, mustJSON(dry), true))
	require.NoError(t, err)
	require.NotEmpty(t, response.Warnings)
	pod := s.ownedPod("web", "berth.dev/topology-policy", "spreadAcrossZone")
	for range 50 {
		require.NoError(t, r.selects(pod, ""))
	}
	require.NoError(t, r.selects(s.ownedPod("last", "berth.dev/profile", "absent"), ""))
	s.warnings(s.apps, "last") // Events are sent in order.

	events, err := cluster.Client.CoreV1().Events(s.apps).List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name!=last"})
	require.NoError(t, err)
	require.Len(t, events.Items, 1)
	event := events.Items[0]
	assert.Equal(t, "Warning Deployment web", event.Type+" "+event.InvolvedObject.Kind+" "+event.InvolvedObject.Name)
	assert.Contains(t, event.Message, "spreadAcrossZones")
	assert.Greater(t, event.Count, int32(1))
}
