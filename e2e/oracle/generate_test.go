package oracle

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"sigs.k8s.io/yaml"

	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/standin"
)

const (
	zoneKey = corev1.LabelTopologyZone
	hostKey = corev1.LabelHostname
	gpu     = "example.com/gpu"
)

var (
	zones = []string{"a", "b", "c"}
	// No generated node is in the last pool: it is scaled to zero.
	pools = []string{"general", "db", "spot", "empty"}
)

type dice struct{ *rand.Rand }

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

func oneOf[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// roomOf returns the resource that a slot's pods compete for. The scheduler counts
// one under kubernetes.io as it does CPU, and neither it nor Berth takes it for a device.
func roomOf(slot int) corev1.ResourceName {
	if slot == 0 {
		return corev1.ResourceCPU
	}
	return corev1.ResourceName(fmt.Sprint("kubernetes.io/room-", slot))
}

func newNode(name, pool, zone string, ssd, gpus bool, room int64) *corev1.Node {
	node := controlplane.Pool{Name: pool, Zones: []string{zone}}.Nodes()[0]
	node.Name, node.Labels[hostKey], node.Labels[standin.NodeKey] = name, name, name
	if ssd {
		node.Labels["disk"] = "ssd"
	}
	if gpus {
		node.Status.Allocatable[gpu] = resource.MustParse("1000")
	}
	for slot := range slots {
		node.Status.Allocatable[roomOf(slot)] = *resource.NewQuantity(room, resource.DecimalSI)
	}
	return node
}

// generateNodes returns one to nine, in up to three zones.
func generateNodes(batch int) (nodes []*corev1.Node) {
	d := dice{rand.New(rand.NewPCG(uint64(batch), 1))}
	tainted, zoneless := map[string]bool{"db": d.chance(60), "spot": d.chance(40)}, d.chance(4)
	for _, zone := range zones[:oneOf(d, 1, 2, 2, 3, 3, 3)] {
		for i := range oneOf(d, 1, 1, 2, 2, 3, 3) {
			pool, label := oneOf(d, "general", "general", "general", "db", "db", "spot"), zone
			if len(nodes) == 0 {
				pool = "general"
			}
			if zoneless || d.chance(5) {
				label = ""
			}
			node := newNode(fmt.Sprintf("%s%d-of-%d", zone, i+1, batch), pool, label, d.chance(60), d.chance(35), oneOf[int64](d, 4, 6, 8, 12, 24))
			if tainted[pool] {
				node.Spec.Taints = []corev1.Taint{{Key: "dedicated", Value: pool, Effect: oneOf(d, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute)}}
			}
			node.Spec.Unschedulable = len(nodes) > 0 && d.chance(7)
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// generator makes one case's workloads and rules, as YAML.
type generator struct {
	dice
	*testCase
	nodes         []*corev1.Node
	hasRulesToday bool
}

func generateCase(number int, nodes []*corev1.Node) *testCase {
	c := &testCase{number: number, order: rand.New(rand.NewPCG(uint64(number), 2))}
	g := generator{dice{rand.New(rand.NewPCG(uint64(number), 3))}, c, nodes, false}
	g.hasRulesToday = g.chance(25)
	grouped := g.chance(15)
	for i := range oneOf(g.dice, 1, 1, 2, 2, 3) {
		c.workloads = append(c.workloads, g.workload(fmt.Sprintf("%c%d", 'x'+i, number), grouped))
	}
	if g.hasRulesToday {
		c.today = []string{g.rule("old")}
	}
	if c.proposed = []string{g.rule("first")}; g.chance(35) {
		c.proposed = append(c.proposed, g.rule("second"))
	}
	if g.chance(30) {
		c.proposed = append(c.proposed, c.today...)
	}
	return c
}

func (g generator) workload(name string, grouped bool) *workload {
	w := &workload{
		name: name, namespace: homeOf(g.slot()), strategy: oneOf(g.dice, statefulSet, statefulSet, statefulSet, surging, surging, rolling, recreating),
		replicas: make([]*corev1.Pod, oneOf(g.dice, 1, 1, 2, 2, 2, 3, 3, 3, 4)), terminating: g.chance(6), grouped: grouped,
	}
	switch {
	case len(g.workloads) > 0 && g.chance(15):
		w.namespace, w.strategy = awayOf(g.slot()), statefulSet
	case g.chance(4):
		w.replicas, w.terminating = nil, false
	}
	// Most are to run without Berth.
	var usable []*corev1.Node
	for usable == nil {
		w.leader = nil
		w.spec = g.podSpec(w)
		var pod corev1.Pod
		_ = yaml.Unmarshal([]byte(w.spec), &pod.Spec) // It is read strictly when the workload is created.
		if usable = usableBy(&pod, g.nodes); g.chance(4) {
			usable = g.nodes
		}
	}
	g.addVolumes(w, usable)
	return w
}

// usableBy goes by labels, taints and devices.
func usableBy(pod *corev1.Pod, all []*corev1.Node) (nodes []*corev1.Node) {
	needsGPU := !pod.Spec.Containers[0].Resources.Limits.Name(gpu, "").IsZero()
	for _, node := range all {
		selected, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
		_, tainted := corev1helpers.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, pod.Spec.Tolerations, nil, false)
		if _, hasGPU := node.Status.Allocatable[gpu]; selected && !tainted && !node.Spec.Unschedulable && (hasGPU || !needsGPU) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// mapping is the members of one in YAML's flow style.
type mapping []string

func (m *mapping) addIf(wanted bool, format string, args ...any) {
	if wanted {
		*m = append(*m, fmt.Sprintf(format, args...))
	}
}

func (m mapping) String() string { return "{" + strings.Join(m, ", ") + "}" }

const required = "requiredDuringSchedulingIgnoredDuringExecution"

func (g generator) podSpec(w *workload) string {
	var spec, affinity, resources, container mapping
	room := oneOf(g.dice, 0, 0, 1, 1, 2, 3)
	resources.addIf(true, "memory: 1Mi") // PodTolerationRestriction leaves a pod that asks for nothing alone.
	resources.addIf(room > 0, "%s: %d", roomOf(g.slot()), room)
	resources.addIf(g.chance(10), "%s: 1", gpu)
	container.addIf(true, "name: main, image: example.invalid/app, resources: {limits: %s}", resources)
	container.addIf(g.chance(6), "ports: [{containerPort: 80, hostPort: %d}]", 8000+g.slot())
	spec.addIf(true, "containers: [%s]", container)

	if g.chance(4) {
		spec.addIf(true, "nodeSelector: {%s: %s}", hostKey, oneOf(g.dice, g.nodes...).Name)
	} else {
		spec.addIf(g.chance(15), "nodeSelector: {%s}", g.nodeLabel())
	}
	spec.addIf(g.chance(25), "tolerations: [%s]", g.toleration(oneOf(g.dice, "db", "spot")))
	affinity.addIf(g.chance(10), "%s", g.nodeAffinity())

	own := "labelSelector: {matchLabels: {app: " + w.name + "}}"
	if w.strategy != statefulSet && g.chance(40) {
		own += ", matchLabelKeys: [pod-template-hash]"
	}
	spec.addIf(g.chance(8), "topologySpreadConstraints: [%s]", g.spread(own))
	apartFrom := own
	if len(g.workloads) > 0 {
		other := oneOf(g.dice, g.workloads...)
		others := "labelSelector: {matchLabels: {app: " + other.name + "}}"
		if other.namespace != w.namespace {
			others += oneOf(g.dice, ", namespaces: ["+other.namespace+"]", ", namespaceSelector: {}", fmt.Sprintf(", namespaceSelector: {matchLabels: {slot: '%d'}}", g.slot()))
		}
		if g.chance(20) {
			w.leader = other
			affinity.addIf(true, "podAffinity: {%s: [{topologyKey: %s, %s}]}", required, g.level(), others)
		} else if g.chance(60) {
			apartFrom = others
		}
	}
	affinity.addIf(g.chance(15), "podAntiAffinity: {%s: [{topologyKey: %s, %s}]}", required, oneOf(g.dice, hostKey, hostKey, zoneKey), apartFrom)
	spec.addIf(affinity != nil, "affinity: %s", affinity)
	return spec.String()
}

// addVolumes puts them where the pods could have bound them, by their own fields or perhaps by today's rules.
func (g generator) addVolumes(w *workload, nodes []*corev1.Node) {
	claims, percent := len(w.replicas), 45
	if w.strategy != statefulSet {
		claims, percent = min(claims, 1), 10
	}
	if !g.chance(percent) {
		return
	}
	tie := oneOf(g.dice, inZone, inZone, onNode, onNode, inZoneByLabel, anywhere)
	if g.hasRulesToday && g.chance(50) {
		nodes = g.nodes
	}
	for range claims {
		w.volumes = append(w.volumes, volume{tie, oneOf(g.dice, nodes...)})
	}
}

func (g generator) level() string { return oneOf(g.dice, zoneKey, hostKey) }

func (g generator) nodeLabel() string {
	return oneOf(g.dice, "pool: general", "pool: db", "disk: ssd", zoneKey+": "+oneOf(g.dice, "a", "b"))
}

func (g generator) toleration(pool string) string {
	return oneOf(g.dice, "{key: dedicated, operator: Exists}", "{key: dedicated, value: "+pool+"}", "{key: dedicated, operator: Equal, value: "+pool+", effect: NoSchedule}")
}

func (g generator) nodeAffinity() string {
	term := func() string {
		return "{matchExpressions: [{" + oneOf(g.dice,
			"key: pool, operator: In, values: [general, db]", "key: pool, operator: NotIn, values: ["+oneOf(g.dice, pools...)+"]",
			"key: "+zoneKey+", operator: In, values: ["+oneOf(g.dice, "a", "a, b", "b, c")+"]", "key: "+zoneKey+", operator: NotIn, values: ["+oneOf(g.dice, zones...)+"]",
			"key: disk, operator: "+oneOf(g.dice, "Exists", "DoesNotExist"),
		) + "}]}"
	}
	return "nodeAffinity: {" + required + ": {nodeSelectorTerms: [" + oneOf(g.dice, term(), term(), term()+", "+term()) + "]}}"
}

func (g generator) spread(selector string) string {
	var spread mapping
	spread.addIf(true, "topologyKey: %s, maxSkew: %d, whenUnsatisfiable: DoNotSchedule", g.level(), oneOf(g.dice, 1, 1, 2))
	spread.addIf(selector != "", "%s", selector)
	spread.addIf(g.chance(40), "nodeTaintsPolicy: Honor")
	spread.addIf(g.chance(15), "nodeAffinityPolicy: Ignore")
	spread.addIf(g.chance(10), "minDomains: 3")
	return spread.String()
}

func (g generator) rule(name string) string {
	var rule, match, placement, affinity, options, presets mapping
	match.addIf(true, "namespaces: %s", homeOf(g.slot()))
	match.addIf(g.chance(45), "application: %s", oneOf(g.dice, g.workloads...).name)
	rule.addIf(true, "name: %s-%d, match: %s", name, g.number, match)
	rule.addIf(g.chance(12), "enforce: true")
	for len(placement) == 0 {
		pool := oneOf(g.dice, g.nodes...).Labels["pool"]
		if g.chance(15) {
			pool = oneOf(g.dice, pools...)
		}
		switch {
		case g.chance(35):
			placement.addIf(true, "nodeSelector: {pool: %s}", pool)
			placement.addIf(g.chance(85), "tolerations: [%s]", g.toleration(pool))
		case g.chance(20):
			placement.addIf(true, "nodeSelector: {%s}", g.nodeLabel())
		default:
			affinity.addIf(g.chance(20), "%s", g.nodeAffinity())
			placement.addIf(g.chance(20), "tolerations: [%s]", g.toleration(pool))
		}
		presets.addIf(g.chance(45), "%s", oneOf(g.dice, "spreadAcrossZones", "spreadAcrossZones", "spreadAcrossZones", "singleZone", "singleZone", "preferSpreadAcrossZones", "preferSingleZone"))
		presets.addIf(g.chance(40), "%s", oneOf(g.dice, "onePerNode", "onePerNode", "spreadAcrossNodes", "spreadAcrossNodes", "preferOnePerNode", "preferSpreadAcrossNodes"))
		placement.addIf(presets != nil, "topologyPolicy: [%s]", strings.Join(presets, ", "))
		options.addIf(slices.Contains(presets, "spreadAcrossZones") && g.chance(20), "%s", oneOf(g.dice, "minZones: 2", "minZones: 3", "maxSkew: 2"))
		placement.addIf(options != nil, "topologyOptions: %s", options)
		if presets == nil && g.chance(25) {
			written := g.IntN(3)
			placement.addIf(written == 0, "topologySpreadConstraints: [%s]", g.spread(""))
			affinity.addIf(written == 1, "podAntiAffinity: {%s: [{topologyKey: %s}]}", required, g.level())
			affinity.addIf(written == 2, "podAffinity: {%s: [{topologyKey: %s}]}", required, g.level())
		}
		placement.addIf(affinity != nil, "affinity: %s", affinity)
	}
	rule.addIf(g.chance(15), "replace: [%s]", oneOf(g.dice, "nodeSelector", "tolerations", "nodeAffinity", "podAntiAffinity", "topologySpreadConstraints", "nodeSelector, nodeAffinity, tolerations"))
	return append(rule, placement...).String()
}
