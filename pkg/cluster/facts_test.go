package cluster

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/engine/catalog"
	"github.com/berth-k8s/berth/pkg/kube"
)

var (
	spot    = map[string]string{engine.ProfileKey: "spot"}
	webRef  = kube.Reference{APIVersion: "apps/v1", Kind: "Deployment", Name: "web", UID: "1"}
	lineage = engine.Lineage{Group: "apps.cozystack.io", Kind: "Postgres", Name: "db"}
)

// factsAnswering returns empty facts, every custom resource attached, whose
// API server answers everything with one status.
func factsAnswering(t *testing.T, status int) (*Facts, *recorder) {
	calls := &recorder{}
	client := clientOf(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) })
	f := newFacts(client, Mode{Namespace: "berth-system", Excluded: []string{"vault"}, Cozystack: true}, &liveReader{timeout: patience, observer: calls})
	attachEmpty(f.rollouts)
	attachEmpty(f.releases)
	for _, application := range f.applications {
		attachEmpty(application)
	}
	return f, calls
}

func attachEmpty[T customTable](c *custom[T]) {
	c.state.Store(&customState[T]{table: c.open("v1"), version: "v1"})
}

func deployments(f *Facts) *table[workloadRow] {
	return f.workloads[kube.KindNamed(kube.KindDeployment)]
}

func namespaceLabelled(name, enabled string) *metav1.PartialObjectMetadata {
	namespace := metadataOf("", name, "", nil)
	if enabled != "" {
		namespace.Labels = map[string]string{engine.EnabledLabel: enabled}
	}
	return namespace
}

func claimOf(name, volume string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: volume},
	}
}

func zonalVolume(name string) *corev1.PersistentVolume {
	term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "zone", Operator: "In", Values: []string{"a"}}}}
	return &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{NodeAffinity: &corev1.VolumeNodeAffinity{
			Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}},
		}},
	}
}

// lookup asks one kind of fact, and says whether there is one.
type lookup func(ctx context.Context, f *Facts, namespace, name string) (bool, error)

var lookups = map[string]lookup{
	"namespace": func(ctx context.Context, f *Facts, namespace, _ string) (bool, error) {
		found, err := f.Namespace(ctx, namespace)
		return found != nil, err
	},
	"deployment": func(ctx context.Context, f *Facts, namespace, name string) (bool, error) {
		found, err := f.Workload(ctx, namespace, kube.Reference{APIVersion: "apps/v1", Kind: "Deployment", Name: name, UID: "1"})
		return found != nil, err
	},
	"volume": func(ctx context.Context, f *Facts, namespace, name string) (bool, error) {
		found, err := f.Claim(ctx, namespace, name)
		return found.Volume != nil, err
	},
	"custom rollout": func(ctx context.Context, f *Facts, namespace, name string) (bool, error) {
		found, err := f.Workload(ctx, namespace, kube.Reference{APIVersion: "argoproj.io/v1alpha1", Kind: "Rollout", Name: name, UID: "1"})
		return found != nil, err
	},
	"custom application": func(ctx context.Context, f *Facts, namespace, name string) (bool, error) {
		found, err := f.ApplicationObject(ctx, anApplication, namespace, name)
		return found != nil, err
	},
	"custom release": func(ctx context.Context, f *Facts, namespace, name string) (bool, error) {
		found, err := f.Release(ctx, namespace, engine.Lineage{Group: lineage.Group, Kind: lineage.Kind, Name: name})
		return found != nil, err
	},
}

var anApplication = catalog.Resources()[0]

func TestCachedFactsMakeNoCallAndNoAllocation(t *testing.T) {
	f, calls := factsAnswering(t, http.StatusInternalServerError)
	object := metadataOf("shop", "db", "1", spot)
	require.NoError(t, f.namespaces.put(namespaceLabelled("shop", "true")))
	require.NoError(t, deployments(f).put(deploymentOf(object)))
	require.NoError(t, f.rollouts.state.Load().table.put(object))
	require.NoError(t, f.applications[anApplication].state.Load().table.put(object))
	require.NoError(t, f.releases.state.Load().table.put(releaseOf(t, "postgres-db", "db", `{}`)))
	require.NoError(t, f.claims.put(claimOf("db", "pv")))
	require.NoError(t, f.volumes.put(zonalVolume("pv")))

	ctx := t.Context()
	for name, find := range lookups {
		found, err := find(ctx, f, "shop", "db")
		assert.NoError(t, err, name)
		assert.True(t, found, name)
		assert.Zero(t, testing.AllocsPerRun(10, func() { _, _ = find(ctx, f, "shop", "db") }), name)
	}
	assert.Empty(t, calls.seen())
}

func TestAMissIsAbsentOnlyWhenTheAPIServerSaysSo(t *testing.T) {
	for name, find := range lookups {
		for status, wantErr := range map[int]bool{
			http.StatusNotFound:            false,
			http.StatusForbidden:           !strings.HasPrefix(name, "custom"),
			http.StatusUnauthorized:        true,
			http.StatusInternalServerError: true,
		} {
			f, calls := factsAnswering(t, status)
			found, err := find(t.Context(), f, "shop", "db")
			assert.False(t, found)
			assert.Equal(t, wantErr, err != nil, "%s answered %d: %v", name, status, err)
			assert.Len(t, calls.seen(), 1)
		}
	}
}

func TestImpossibleNamesAreAbsentWithoutACall(t *testing.T) {
	f, calls := factsAnswering(t, http.StatusInternalServerError)
	for kind, find := range lookups {
		for _, bad := range []string{"..", "a/b", "%2e", "a b", "a,b=c", "\x00", strings.Repeat("a", 300)} {
			found, err := find(t.Context(), f, bad, "db")
			assert.NoError(t, err, "%s in %q", kind, bad)
			assert.False(t, found)
			if kind != "namespace" {
				_, err = find(t.Context(), f, "shop", bad)
				assert.NoError(t, err, "%s named %q", kind, bad)
			}
		}
	}
	assert.Empty(t, calls.seen())
}

func TestWhichNamespacesTakePart(t *testing.T) {
	for _, test := range []struct {
		name, label   string
		labelled, all bool
	}{
		{"shop", "true", true, true},
		{"shop", "", false, true},
		{"shop", "yes", false, true},
		{"shop", "false", false, false},
		{"kube-system", "true", false, false},
		{"berth-system", "true", false, false},
		{"vault", "true", false, false},
	} {
		mode := Mode{Namespace: "berth-system", Excluded: []string{"vault"}}
		assert.Equal(t, test.labelled, mode.slimNamespace(namespaceLabelled(test.name, test.label)).takesPart(), "%+v", test)
		mode.AllNamespaces = true
		assert.Equal(t, test.all, mode.slimNamespace(namespaceLabelled(test.name, test.label)).takesPart(), "%+v", test)
	}
}

func TestANamespaceLabelledAMomentAgoTakesPart(t *testing.T) {
	f, calls := factsAnswering(t, http.StatusInternalServerError)
	require.NoError(t, f.namespaces.put(namespaceLabelled("shop", "")))
	serving(f.namespaces, namespaceLabelled("shop", "true"))
	for name, want := range map[string]bool{"shop": true, "kube-system": false, "berth-system": false, "vault": false} {
		got, err := f.Namespace(t.Context(), name)
		require.NoError(t, err)
		assert.Equal(t, want, got != nil, name)
	}
	assert.Equal(t, map[string]int{"namespaces found": 1}, calls.seen())
}

func TestAnOwnerIsTheOneWithTheReferencesUID(t *testing.T) {
	f, _ := factsAnswering(t, http.StatusInternalServerError)
	require.NoError(t, deployments(f).put(deploymentOf(metadataOf("shop", "web", "older", nil))))

	serving(deployments(f), deploymentOf(metadataOf("shop", "web", "1", spot)))
	got, err := f.Workload(t.Context(), "shop", webRef)
	require.NoError(t, err)
	assert.Equal(t, &engine.Workload{Settings: engine.SettingsOf(spot), Template: &engine.Template{}}, got)

	serving(deployments(f), deploymentOf(metadataOf("shop", "web", "newer", spot)))
	got, err = f.Workload(t.Context(), "shop", webRef)
	require.NoError(t, err)
	assert.Nil(t, got)
}

func TestAnotherGroupsKindIsNoWorkload(t *testing.T) {
	f, calls := factsAnswering(t, http.StatusInternalServerError)
	require.NoError(t, deployments(f).put(deploymentOf(metadataOf("shop", "web", "1", spot))))
	ref := webRef
	ref.APIVersion = "apps.kruise.io/v1"
	got, err := f.Workload(t.Context(), "shop", ref)
	require.NoError(t, err)
	assert.Nil(t, got)
	assert.Empty(t, calls.seen())
}

func TestVolume(t *testing.T) {
	f, calls := factsAnswering(t, http.StatusInternalServerError)
	for claim, volume := range map[string]string{"unbound": "", "shared": "nfs", "fresh": "zonal", "lost": "gone"} {
		require.NoError(t, f.claims.put(claimOf(claim, volume)))
	}
	require.NoError(t, f.volumes.put(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "nfs"}}))
	serving(f.volumes, zonalVolume("zonal"))

	for claim, want := range map[string]*engine.Volume{
		"unbound": nil, "shared": {Name: "nfs"}, "lost": nil,
		"fresh": {Name: "zonal", Terms: zonalVolume("").Spec.NodeAffinity.Required.NodeSelectorTerms},
	} {
		got, err := f.Claim(t.Context(), "shop", claim)
		require.NoError(t, err)
		assert.Equal(t, want, got.Volume, claim)
	}
	assert.Equal(t, map[string]int{"persistentvolumes found": 1, "persistentvolumes absent": 1}, calls.seen())
}

func TestAStatusReportIsNoChangeOfNode(t *testing.T) {
	node := func(edit func(*corev1.Node)) *kube.Node {
		n := &corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: "a", TimeAdded: new(metav1.Now())}}}}
		edit(n)
		return kube.NodeOf(n)
	}
	before := node(func(*corev1.Node) {})
	assert.True(t, before.Equal(node(func(n *corev1.Node) { n.Status.Phase = corev1.NodeRunning })))
	assert.False(t, before.Equal(node(func(n *corev1.Node) { n.Spec.Unschedulable = true })))
	assert.False(t, before.Equal(node(func(n *corev1.Node) { n.Spec.Taints[0].Value = "b" })))
	assert.False(t, before.Equal(node(func(n *corev1.Node) { n.Labels = spot })))
	assert.False(t, before.Equal(nil))
}
