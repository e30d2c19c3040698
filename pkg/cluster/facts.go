package cluster

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/engine/catalog"
	"github.com/berth-k8s/berth/pkg/engine/guard"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// Mode is how a Berth installation is set up.
type Mode struct {
	// Namespace is Berth's own.
	Namespace string
	// AllNamespaces makes a namespace take part unless it opts out.
	AllNamespaces bool
	// Excluded names more namespaces that never take part.
	Excluded []string
	// Cozystack turns on settings from HelmReleases.
	Cozystack bool
	// Balance is set if the server runs the controller that gives out slots.
	Balance bool
}

// Excludes reports whether a namespace is left out whatever its labels say.
func (m Mode) Excludes(namespace string) bool {
	return namespace == metav1.NamespaceSystem || namespace == m.Namespace || slices.Contains(m.Excluded, namespace)
}

var rollout = kube.KindNamed(kube.KindRollout)

// Facts implements engine.Facts from tables, and from live reads where a table
// has no answer.
type Facts struct {
	client *Client
	mode   Mode
	// live is nil in a snapshot.
	live *liveReader

	namespaces  *table[namespaceRow]
	workloads   map[*kube.Kind]*table[workloadRow]
	claims      *table[claimRow]
	volumes     *table[volumeRow]
	volumeIndex *volumeIndex
	nodeRows    *table[kube.Node]
	nodes       atomic.Pointer[guard.Nodes]

	storageClasses *custom[*table[storageClassRow]]
	runtimeClasses *custom[*table[scheduling.Items]]
	rollouts       *custom[*table[workloadRow]]
	applications   map[schema.GroupResource]*custom[*table[engine.Settings]]
	releases       *custom[*releaseTable]
	customs        []customResource
}

var _ engine.Facts = (*Facts)(nil)

func newFacts(client *Client, mode Mode, live *liveReader) *Facts {
	f := &Facts{
		client: client, mode: mode, live: live,
		namespaces:     newTable(client.metadataSource(corev1.SchemeGroupVersion.WithResource("namespaces")), mode.slimNamespace),
		workloads:      map[*kube.Kind]*table[workloadRow]{},
		claims:         newTable(client.coreSource("persistentvolumeclaims").listing(storageFields), slimClaim),
		volumes:        newTable(client.coreSource("persistentvolumes").listing(storageFields), slimVolume),
		nodeRows:       client.newNodeTable(),
		storageClasses: newClasses(client, storagev1.Resource("storageclasses"), slimStorageClass),
		runtimeClasses: newClasses(client, nodev1.Resource("runtimeclasses"), slimRuntimeClass),
		rollouts:       newMetadataCustom(client, rollout.Resource.GroupResource(), slimOwner),
		applications:   map[schema.GroupResource]*custom[*table[engine.Settings]]{},
		releases:       &custom[*releaseTable]{resource: releaseResource, open: client.newReleaseTable},
	}
	f.volumeIndex = newVolumeIndex(f.volumes)
	for i := range kube.Kinds {
		// Berth has no right to read the other kinds in the core group.
		if kind := &kube.Kinds[i]; !kind.Custom && kind.Resource.Group != corev1.GroupName {
			f.workloads[kind] = newTable(client.readerOfKind(kind.Name).listing(workloadFields(kind.Name, factTemplate)), slimWorkload)
		}
	}
	f.customs = []customResource{f.storageClasses, f.runtimeClasses, f.rollouts}
	for _, resource := range catalog.Resources() {
		f.applications[resource] = newMetadataCustom(client, resource, slimApplication)
		f.customs = append(f.customs, f.applications[resource])
	}
	if mode.Cozystack {
		f.customs = append(f.customs, f.releases)
	}
	return f
}

// namespacedTables returns the built-in resources that live in namespaces, but for some kinds of workload.
func (f *Facts) namespacedTables(except ...string) []loader {
	tables := []loader{f.claims}
	for kind, t := range f.workloads {
		if !slices.Contains(except, kind.Name) {
			tables = append(tables, t)
		}
	}
	return tables
}

// Namespace implements engine.Facts. One that is cached as taking no part is
// read again: the API server called us, so it may have just been labelled.
func (f *Facts) Namespace(ctx context.Context, name string) (*engine.Namespace, error) {
	k := key{name: name}
	if row := f.namespaces.get(k); row != nil && row.takesPart() {
		return row.facts, nil
	}
	if f.mode.Excludes(name) || !isNamespaceName(name) {
		return nil, nil
	}
	row, err := f.namespaces.readLive(ctx, f.live, k, (*namespaceRow).takesPart)
	if row == nil {
		return nil, err
	}
	return row.facts, nil
}

// Workload implements engine.Facts. A reference with no UID goes by name alone.
func (f *Facts) Workload(ctx context.Context, namespace string, ref kube.Reference) (*engine.Workload, error) {
	kind := kube.KindOf(ref.APIVersion, ref.Kind)
	if kind != rollout {
		return f.workloadIn(ctx, f.workloads[kind], namespace, ref)
	}
	rollouts, err := f.rollouts.current()
	if err != nil {
		return nil, err
	}
	workload, err := f.workloadIn(ctx, rollouts, namespace, ref)
	return workload, unlessForbidden(err)
}

func (f *Facts) workloadIn(ctx context.Context, t *table[workloadRow], namespace string, ref kube.Reference) (*engine.Workload, error) {
	if t == nil {
		return nil, nil
	}
	k, uid := key{namespace, ref.Name}, ref.UID
	if row := t.get(k); row != nil && row.is(uid) {
		return &row.Workload, nil
	}
	if !isNamespaceName(namespace) {
		return nil, nil
	}
	row, err := t.readLive(ctx, f.live, k, func(row *workloadRow) bool { return row.is(uid) })
	if row == nil {
		return nil, err
	}
	return &row.Workload, nil
}

// ApplicationObject implements engine.Facts.
func (f *Facts) ApplicationObject(ctx context.Context, resource schema.GroupResource, namespace, name string) (engine.Settings, error) {
	application := f.applications[resource]
	if application == nil {
		return nil, nil
	}
	objects, err := application.current()
	if objects == nil {
		return nil, err
	}
	settings, err := objects.find(ctx, f.live, key{namespace, name})
	if settings == nil {
		return nil, unlessForbidden(err)
	}
	return *settings, nil
}

// Release implements engine.Facts.
func (f *Facts) Release(ctx context.Context, namespace string, lineage engine.Lineage) (*engine.Release, error) {
	releases, err := f.releases.current()
	if releases == nil {
		return nil, err
	}
	row, err := releases.findByLineage(ctx, f.live, lineageKey{namespace, lineage})
	if row == nil {
		return nil, unlessForbidden(err)
	}
	return &row.Release, nil
}

// Nodes implements engine.Facts.
func (f *Facts) Nodes() *guard.Nodes { return f.nodes.Load() }

// NodeList returns the nodes in order of name.
func (f *Facts) NodeList() []kube.Node {
	var nodes []kube.Node
	for node := range f.nodeRows.all() {
		nodes = append(nodes, *node)
	}
	slices.SortFunc(nodes, func(a, b kube.Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}

func (f *Facts) indexNodes() { f.nodes.Store(guard.NewNodes(f.NodeList())) }

// unlessForbidden makes a forbidden custom resource an absent one.
func unlessForbidden(err error) error {
	if err != nil && apierrors.IsForbidden(err) {
		return nil
	}
	return err
}
