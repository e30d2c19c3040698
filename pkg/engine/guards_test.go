package engine_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
)

const claim = `volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]`

// threeZones has the nodes a, b and c, each in the zone of its name.
func threeZones() (c cluster) {
	for _, zone := range []string{"a", "b", "c"} {
		c.nodes = append(c.nodes, kube.Node{Name: zone, Labels: kube.LabelsOf(map[string]string{corev1.LabelTopologyZone: zone, corev1.LabelHostname: zone})})
	}
	return c
}

// boundTo returns a cluster of two nodes in which the claim's volume needs a label.
func boundTo(key, value string) cluster {
	term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}}}
	return cluster{
		claims: map[string]engine.Claim{"data": {Exists: true, Volume: &engine.Volume{Name: "pv-1", Terms: []corev1.NodeSelectorTerm{term}}}},
		nodes: []kube.Node{
			{Name: "n1", Labels: kube.LabelsOf(map[string]string{corev1.LabelTopologyZone: "a", corev1.LabelHostname: "n1", "csi/node": "n1", "pool": "db", "disk": "hdd"})},
			{Name: "n2", Labels: kube.LabelsOf(map[string]string{corev1.LabelTopologyZone: "b", corev1.LabelHostname: "n2", "csi/node": "n2", "pool": "db", "disk": "ssd"})},
		},
	}
}

func TestVolumeGuards(t *testing.T) {
	zonal, local := boundTo(corev1.LabelTopologyZone, "a"), boundTo("csi/node", "n1")
	softened := []string{"BoundVolume: softened to prefer"}
	runPodCases(t, map[string]podCase{
		"a bound volume softens spreadAcrossZones": {ruleset: withPolicy("spreadAcrossZones"), cluster: zonal, spec: claim, want: softSpread, notices: softened},
		"a bound volume softens singleZone":        {ruleset: withPolicy("singleZone"), cluster: zonal, spec: claim, want: softZone, notices: softened},
		"a bound volume softens onePerNode":        {ruleset: withPolicy("onePerNode"), cluster: local, spec: claim, want: softApart, notices: softened},
		"an unbound claim softens nothing":         {ruleset: withPolicy("onePerNode"), spec: claim, want: hardApart},
		"an enforced preset stays hard":            {ruleset: withPolicy("onePerNode, enforce: true"), cluster: zonal, spec: claim, want: hardApart},
		"a selector that contradicts the volume loses that key": {
			ruleset: oneRule(`nodeSelector: {ZONE: b, pool: db}`), cluster: zonal, spec: claim,
			want:    `nodeSelector: {pool: db}`,
			notices: []string{"VolumeConflict: can reach volume pv-1"},
		},
		"affinity that contradicts the volume is skipped": {
			ruleset: oneRule(nodeTerms(in("ZONE", "b, c"))), cluster: zonal, spec: claim,
			notices: []string{"VolumeConflict: on topology.kubernetes.io/zone"},
		},
		"a zone may yet gain a node: the selector stays": {
			ruleset: oneRule(`nodeSelector: {pool: new}`), cluster: zonal, spec: claim,
			want:    `nodeSelector: {pool: new}`,
			notices: []string{"NoUsableNode: rule/a"},
		},
		"a local volume's node fails the selector": {
			ruleset: oneRule(`nodeSelector: {disk: ssd, pool: db, gpu: "1"}`), cluster: local, spec: claim,
			want:    `nodeSelector: {pool: db}`,
			notices: []string{"VolumeConflict: on disk", "VolumeConflict: on gpu"},
		},
		"a local volume's node passes": {
			ruleset: oneRule(nodeTerms(in("disk", "ssd"), in("disk", "hdd"))), cluster: local, spec: claim,
			want: nodeTerms(in("disk", "ssd"), in("disk", "hdd")),
		},
		"a weaker value applies once the stronger is skipped": {
			ruleset: oneRule(`nodeSelector: {disk: hdd}`), cluster: local, spec: claim,
			metadata: `annotations: {berth.dev/node-selector: disk=ssd}`,
			want:     `nodeSelector: {disk: hdd}`,
			notices:  []string{"VolumeConflict: pod: node constraint on disk"},
		},
		"an enforced selector is never skipped": {
			ruleset: oneRule(`enforce: true, nodeSelector: {disk: ssd}`), cluster: local, spec: claim,
			want: `nodeSelector: {disk: ssd}`, notices: []string{"NoUsableNode: volume pv-1"},
		},
	})
}

func TestNodeGuards(t *testing.T) {
	pool := kube.LabelsOf(map[string]string{"pool": "db"})
	zoneless := cluster{nodes: []kube.Node{{Name: "n1", Labels: pool}}}
	tainted := cluster{nodes: []kube.Node{
		{Name: "n1", Labels: pool, Taints: []corev1.Taint{{Key: "dedicated", Value: "db", Effect: corev1.TaintEffectNoSchedule}}},
		{Name: "n2", Labels: pool, Unschedulable: true},
	}}
	const onPool = `rules: [{name: a, match: {}, nodeSelector: {pool: db}}]`
	runPodCases(t, map[string]podCase{
		"no zones: spreading softens, and replicas still avoid one node": {
			ruleset: withPolicy("spreadAcrossZones"), cluster: zoneless,
			want:    softSpread + ", " + softApart,
			notices: []string{"NoZones: no node that the pod can use has the label topology.kubernetes.io/zone"},
		},
		"no zones: a soft node preset still has effect": {
			ruleset: withPolicy("[preferSpreadAcrossZones, preferSpreadAcrossNodes]"), cluster: zoneless, want: softSpread + ", " + softApart,
		},
		"no zones: singleZone softens":    {ruleset: withPolicy("singleZone"), cluster: zoneless, want: softZone, notices: []string{"NoZones: "}},
		"no zones: onePerNode stays hard": {ruleset: withPolicy("onePerNode"), cluster: zoneless, want: hardApart},
		"no zones: enforced stays hard":   {ruleset: withPolicy("spreadAcrossZones, enforce: true"), cluster: zoneless, want: hardSpread},
		"tainted and cordoned nodes are not usable": {
			ruleset: onPool, cluster: tainted, spec: `tolerations: [{key: dedicated, value: other}]`,
			want:    `nodeSelector: {pool: db}, tolerations: [{key: dedicated, value: other}]`,
			notices: []string{"NoUsableNode: no schedulable node that the pod tolerates has pool=db"},
		},
		"replace takes the way to the pod's own nodes": {
			ruleset: oneRule(`replace: [tolerations]`), cluster: tainted, spec: `nodeSelector: {pool: db}, tolerations: [{key: dedicated, value: db}]`,
			want: `nodeSelector: {pool: db}`, notices: []string{"NoUsableNode: rule/a: no schedulable node that the pod tolerates after replace has pool=db"},
		},
		"replace takes the way to any node": {
			ruleset: oneRule(`replace: [tolerations]`), cluster: tainted, spec: `tolerations: [{key: dedicated, value: db}]`,
			notices: []string{"NoUsableNode: tolerates after replace is left"},
		},
		"a pod that names its node needs no schedulable one": {
			ruleset: oneRule(`enforce: true, nodeSelector: {pool: db}`), cluster: tainted, spec: `nodeName: n2`, want: `nodeSelector: {pool: db}`,
		},
		"a tolerated node is": {
			ruleset: onPool, cluster: tainted, spec: `tolerations: [{operator: Exists}]`,
			want: `nodeSelector: {pool: db}, tolerations: [{operator: Exists}]`,
		},
	})
}

func TestARuleThatRequiresWhatItForbidsStrandsNoPod(t *testing.T) {
	const apart = `podAntiAffinity: {REQUIRED: [{topologyKey: HOST, WEB_PEERS}]}`
	runPodCases(t, map[string]podCase{
		"the same pods": {
			ruleset: `rules: [{name: a, affinity: {podAffinity: {REQUIRED: [{topologyKey: HOST}]}, podAntiAffinity: {REQUIRED: [{topologyKey: HOST}]}}}]`,
			want:    `affinity: {podAffinity: {PREFERRED: [{weight: 100, podAffinityTerm: {topologyKey: HOST, WEB_PEERS}}]}, ` + apart + `}`,
			notices: []string{"ZoneConflict: podAffinity.required on kubernetes.io/hostname softened"},
		},
		"other pods": {
			ruleset: `rules: [{name: a, affinity: {podAffinity: {REQUIRED: [{topologyKey: HOST, labelSelector: {matchLabels: {app: cache}}}]}, podAntiAffinity: {REQUIRED: [{topologyKey: HOST}]}}}]`,
			want:    `affinity: {podAffinity: {REQUIRED: [{topologyKey: HOST, labelSelector: {matchLabels: {app: cache}}}]}, ` + apart + `}`,
		},
	})
}

func TestSingleZoneGuard(t *testing.T) {
	const (
		softTerm   = `PREFERRED: [{weight: 100, podAffinityTerm: {topologyKey: ZONE, WEB_PEERS}}]`
		nearCache  = `REQUIRED: [{topologyKey: HOST, labelSelector: {matchLabels: {app: cache}}}]`
		zonesApart = `podAntiAffinity: {REQUIRED: [{topologyKey: ZONE, WEB_PEERS}]}`
		spread     = `topologySpreadConstraints: [{topologyKey: ZONE, HARD, WEB_PEERS}]`
	)
	softened := []string{"ZoneConflict: singleZone softened to preferSingleZone: the pod's own spec has"}
	runPodCases(t, map[string]podCase{
		"softens beside other required pod affinity": {
			ruleset: withPolicy("singleZone"), spec: `affinity: {podAffinity: {` + nearCache + `}}`,
			want: `affinity: {podAffinity: {` + nearCache + `, ` + softTerm + `}}`, notices: softened,
		},
		"softens beside required zone anti-affinity": {
			ruleset: withPolicy("singleZone"), spec: `affinity: {` + zonesApart + `}`,
			want: `affinity: {` + zonesApart + `, podAffinity: {` + softTerm + `}}`, notices: softened,
		},
		"softens beside a hard zone constraint": {ruleset: withPolicy("singleZone"), spec: spread, want: spread + ", " + softZone, notices: softened},
		"stays hard beside its own term":        {ruleset: withPolicy("singleZone"), spec: hardZone, want: hardZone},
		"stays hard once the rival is replaced": {ruleset: withPolicy("singleZone, replace: [topologySpreadConstraints]"), spec: spread, want: hardZone},
		"enforced, leaves a stronger enforced rule's rival": {
			ruleset: `rules: [{name: a, enforce: true, topologyPolicy: singleZone}, {name: b, enforce: true, ` + spread + `}]`,
			want:    hardSpread + ", " + hardZone,
		},
		"enforced, makes the rivals give way": {
			ruleset: withPolicy("singleZone, enforce: true"), spec: spread + `, affinity: {` + zonesApart + `, podAffinity: {` + nearCache + `}}`,
			want:    hardZone,
			notices: []string{"ZoneConflict: podAffinity.required dropped", "ZoneConflict: podAntiAffinity.required", "ZoneConflict: topologySpread"},
		},
	})
}
