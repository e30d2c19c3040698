package assess

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// ListReport is what Berth calls each workload, and where its pods are.
type ListReport struct {
	// Zones names those that have a node.
	Zones     []string   `json:"zones"`
	Workloads []*Listing `json:"workloads"`
}

// Listing is a workload's pods. If they have several roles, there is one for each.
type Listing struct {
	Workload
	Application string `json:"application"`
	Instance    string `json:"instance"`
	Role        string `json:"role"`
	// TakesPart is false if Berth leaves its namespace alone.
	TakesPart bool `json:"takesPart"`
	// Sources are the rules, profiles and settings that speak for a new pod.
	Sources []string `json:"sources"`
	// Replicas is how many pods it has, or wants if that is more. Pending counts those that have no node.
	Replicas int `json:"replicas"`
	Ready    int `json:"ready"`
	Pending  int `json:"pending"`
	// Zones holds those that have a pod.
	Zones []Domain `json:"zones"`

	// rules names those that match, dry runs among them.
	rules []string
}

// List covers the namespaces that take no part too.
func List(ctx context.Context, snapshot *simulate.Snapshot, policy *engine.Policy) (*ListReport, error) {
	l := lister{
		recogniser: newRecogniser(policy, snapshot.Facts), zoneOf: zonesByNode(snapshot.Nodes),
		listings: map[Workload][]*Listing{}, daemons: map[Workload][]*simulate.Pod{},
	}
	for _, pod := range snapshot.InScope() {
		if err := l.add(ctx, pod); err != nil {
			return nil, err
		}
	}
	report := &ListReport{Zones: listed(slices.Compact(slices.Sorted(maps.Values(l.zoneOf)))), Workloads: []*Listing{}}
	for _, listings := range l.listings {
		report.Workloads = append(report.Workloads, listings...)
	}
	slices.SortFunc(report.Workloads, func(a, b *Listing) int {
		return cmp.Or(a.Compare(b.Workload), strings.Compare(a.Application, b.Application), strings.Compare(a.Instance, b.Instance), strings.Compare(a.Role, b.Role))
	})
	return report, nil
}

func zonesByNode(nodes []simulate.Node) map[string]string {
	zones := make(map[string]string, len(nodes))
	for i := range nodes {
		if zone := nodes[i].Labels.Get(corev1.LabelTopologyZone); zone != "" {
			zones[nodes[i].Name] = zone
		}
	}
	return zones
}

type lister struct {
	recogniser
	zoneOf   map[string]string
	listings map[Workload][]*Listing
	// daemons wait for their DaemonSet's template, which is what Berth places.
	daemons map[Workload][]*simulate.Pod
}

// add takes the pods before the templates.
func (l *lister) add(ctx context.Context, pod *simulate.Pod) error {
	if controller := pod.Object.Controller; !pod.IsTemplate() && controller.Is(kube.KindDaemonSet) {
		set := Workload{Namespace: pod.Object.Namespace, Kind: controller.Kind, Name: controller.Name}
		l.daemons[set] = append(l.daemons[set], pod)
		return nil
	}
	if listings := l.listings[pod.Ref()]; pod.IsTemplate() && listings != nil {
		// Its pods speak for it, but for those that it lacks.
		lacking := int(pod.Replicas)
		for _, listing := range listings {
			lacking -= listing.Replicas
		}
		listings[0].Replicas += max(lacking, 0)
		return nil
	}
	m, err := l.recognise(ctx, pod)
	if m.decision == nil {
		return err
	}
	listing, pods := l.listingOf(m), []*simulate.Pod{pod}
	if pod.IsTemplate() {
		pods, listing.Replicas = l.daemons[pod.Ref()], int(pod.Replicas)
	}
	for _, pod := range pods {
		listing.count(pod, l.zoneOf[pod.Node])
	}
	if m.placed {
		listing.Sources, listing.rules = union(listing.Sources, m.sources), union(listing.rules, m.rules)
	}
	return nil
}

func (l *lister) listingOf(m member) *Listing {
	workload, app := m.workload(), &m.app
	for _, listing := range l.listings[workload] {
		if listing.Application == app.Application && listing.Instance == app.Instance && listing.Role == app.Role {
			return listing
		}
	}
	listing := &Listing{
		Workload: workload, Application: app.Application, Instance: app.Instance, Role: app.Role,
		TakesPart: m.placed, Sources: []string{}, Zones: []Domain{},
	}
	l.listings[workload] = append(l.listings[workload], listing)
	return listing
}

func (l *Listing) count(pod *simulate.Pod, zone string) {
	l.Replicas++
	if pod.Ready {
		l.Ready++
	}
	if pod.IsPending() {
		l.Pending++
	}
	l.Zones = countIn(l.Zones, zone)
}

// countIn adds a pod to one of some domains, which stay in order of name. The name "" is none.
func countIn(domains []Domain, name string) []Domain {
	if name == "" {
		return domains
	}
	i, found := slices.BinarySearchFunc(domains, name, func(d Domain, name string) int { return strings.Compare(d.Name, name) })
	if !found {
		domains = slices.Insert(domains, i, Domain{Name: name})
	}
	domains[i].Pods++
	return domains
}

// union appends the names that are new.
func union(names, more []string) []string {
	if slices.Equal(names, more) {
		return names
	}
	for _, name := range more {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
