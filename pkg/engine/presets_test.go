package engine_test

import (
	"testing"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
)

func withPolicy(body string) string {
	return `rules: [{name: a, match: {}, topologyPolicy: ` + body + `}]`
}

const (
	hardSpread = `topologySpreadConstraints: [{topologyKey: ZONE, HARD, WEB_PEERS}, {topologyKey: HOST, SOFT, WEB_PEERS}]`
	softSpread = `topologySpreadConstraints: [{topologyKey: ZONE, SOFT, WEB_PEERS}, {topologyKey: HOST, SOFT, WEB_PEERS}]`
	// A constraint on nodes alone would turn off the scheduler's spreading over zones.
	zonesToo  = `{topologyKey: ZONE, SOFT, WEB_PEERS}`
	hardZone  = `affinity: {podAffinity: {REQUIRED: [{topologyKey: ZONE, WEB_PEERS}]}}`
	softZone  = `affinity: {podAffinity: {PREFERRED: [{weight: 100, podAffinityTerm: {topologyKey: ZONE, WEB_PEERS}}]}}`
	hardApart = `affinity: {podAntiAffinity: {REQUIRED: [{topologyKey: HOST, WEB_PEERS}]}}`
	softApart = `affinity: {podAntiAffinity: {PREFERRED: [{weight: 100, podAffinityTerm: {topologyKey: HOST, WEB_PEERS}}]}}`
)

func TestPresets(t *testing.T) {
	runPodCases(t, map[string]podCase{
		"spreadAcrossZones":       {ruleset: withPolicy("spreadAcrossZones"), want: hardSpread},
		"preferSpreadAcrossZones": {ruleset: withPolicy("preferSpreadAcrossZones, topologyOptions: {minZones: 3}"), want: softSpread},
		"singleZone":              {ruleset: withPolicy("singleZone"), want: hardZone},
		"preferSingleZone":        {ruleset: withPolicy("preferSingleZone"), want: softZone},
		"onePerNode":              {ruleset: withPolicy("onePerNode"), want: hardApart},
		"preferOnePerNode":        {ruleset: withPolicy("preferOnePerNode"), want: softApart},
		"spreadAcrossNodes":       {ruleset: withPolicy("spreadAcrossNodes"), want: `topologySpreadConstraints: [{topologyKey: HOST, HARD, WEB_PEERS}, ` + zonesToo + `]`},
		"preferSpreadAcrossNodes": {
			ruleset: withPolicy("preferSpreadAcrossNodes"), cluster: threeZones(),
			want: `topologySpreadConstraints: [{topologyKey: HOST, SOFT, WEB_PEERS}, ` + zonesToo + `]`,
		},
		"a node preset takes the soft node constraint's place": {
			ruleset: withPolicy("[spreadAcrossZones, onePerNode]"),
			want:    hardApart + `, topologySpreadConstraints: [{topologyKey: ZONE, HARD, WEB_PEERS}]`,
		},
		"a stronger zone preset leaves the node preset": {
			ruleset:  withPolicy("[singleZone, onePerNode]"),
			metadata: `annotations: {berth.dev/topology-policy: preferSpreadAcrossZones}`,
			want:     hardApart + `, topologySpreadConstraints: [{topologyKey: ZONE, SOFT, WEB_PEERS}]`,
		},
		"none clears both levels": {
			ruleset:  withPolicy("[singleZone, onePerNode]"),
			metadata: `annotations: {berth.dev/topology-policy: none}`,
			applied:  "rule/a,pod",
		},
		"none does not clear an enforced preset": {
			ruleset:  withPolicy("onePerNode, enforce: true"),
			metadata: `annotations: {berth.dev/topology-policy: none}`,
			want:     hardApart,
		},
		"options merge per field": {
			ruleset: `rules: [
				{name: a, match: {}, topologyOptions: {zoneKey: rack, maxSkew: 3, minZones: 2}},
				{name: b, match: {}, topologyOptions: {maxSkew: 1, nodeKey: box}}]`,
			metadata: `annotations: {berth.dev/topology-policy: spreadAcrossZones}`,
			want:     `topologySpreadConstraints: [{topologyKey: rack, minDomains: 2, HARD, WEB_PEERS}, {topologyKey: box, SOFT, WEB_PEERS}]`,
		},
		"an enforced preset ignores weaker options, peers and the group": {
			ruleset: `rules: [
				{name: a, match: {}, topologyOptions: {maxSkew: 9}, peerLabels: [berth.dev/group]},
				{name: b, match: {}, enforce: true, topologyPolicy: spreadAcrossZones}]`,
			metadata: `labels: {tier: web, berth.dev/group: mine}`,
			want:     hardSpread,
		},
		"one key for both levels gives one constraint": {
			ruleset: withPolicy("[spreadAcrossZones, spreadAcrossNodes], topologyOptions: {zoneKey: HOST, minZones: 2}"),
			want:    `topologySpreadConstraints: [{topologyKey: HOST, minDomains: 2, HARD, WEB_PEERS}]`,
		},
		"a rule's own constraint beats its preset's": {
			ruleset: withPolicy("spreadAcrossNodes, topologySpreadConstraints: [{topologyKey: HOST, maxSkew: 4, whenUnsatisfiable: DoNotSchedule}]"),
			want:    `topologySpreadConstraints: [{topologyKey: HOST, maxSkew: 4, whenUnsatisfiable: DoNotSchedule, WEB_PEERS}, ` + zonesToo + `]`,
		},
	})
}

func TestPeers(t *testing.T) {
	apartFrom := func(selector string) string {
		return `affinity: {podAntiAffinity: {REQUIRED: [{topologyKey: HOST, labelSelector: {` + selector + `}}]}}`
	}
	const launcher = `labels: {kubevirt.io: virt-launcher, vmi.kubevirt.io/id: vm1, kubevirt.io/created-by: u1, berth.dev/group: g}`
	const notTwin = `labelSelector: {matchLabels: {berth.dev/group: g}, matchExpressions: [{key: kubevirt.io/created-by, operator: NotIn, values: [u1]}]}`
	replicaSet := ownedBy("apps/v1", "ReplicaSet", "web-abc")
	runPodCases(t, map[string]podCase{
		"a Deployment's pods repel their own revision only": {
			ruleset:  withPolicy("onePerNode"),
			metadata: `labels: {tier: web, pod-template-hash: abc}, ` + replicaSet,
			want:     apartFrom(`matchLabels: {tier: web, pod-template-hash: abc}, matchExpressions: [NO_JOB]`),
		},
		"so do a Rollout's": {
			ruleset:  withPolicy("onePerNode"),
			metadata: `labels: {tier: web, rollouts-pod-template-hash: abc}, ` + replicaSet,
			want:     apartFrom(`matchLabels: {tier: web, rollouts-pod-template-hash: abc}, matchExpressions: [NO_JOB]`),
		},
		"and those that have a hash but no ReplicaSet": {
			ruleset:  withPolicy("onePerNode"),
			metadata: `labels: {tier: web, pod-template-hash: abc}`,
			want:     apartFrom(`matchLabels: {tier: web, pod-template-hash: abc}, matchExpressions: [NO_JOB]`),
		},
		"a Rollout's selector is taken from its ReplicaSet": {
			ruleset: withPolicy("onePerNode"),
			cluster: cluster{workloads: map[string]*engine.Workload{
				"ReplicaSet/web-abc": {SelectorKeys: []string{"tier"}, Controller: kube.Reference{APIVersion: "argoproj.io/v1alpha1", Kind: "Rollout", Name: "web"}},
				"Rollout/web":        {},
			}},
			metadata: `labels: {tier: web, build: "7"}, ` + replicaSet,
			want:     apartFrom(`matchLabels: {tier: web}, matchExpressions: [NO_JOB]`),
		},
		"a group counts every revision, or it could not span Deployments": {
			ruleset:  withPolicy("onePerNode"),
			metadata: `labels: {berth.dev/group: g, pod-template-hash: abc}, ` + replicaSet,
			want:     apartFrom(`matchLabels: {berth.dev/group: g}`),
		},
		"singleZone counts every revision": {
			ruleset:  withPolicy("singleZone"),
			metadata: `labels: {tier: web, pod-template-hash: abc}, ` + replicaSet,
			want:     hardZone,
		},
		"singleZone prefers the whole instance": {
			ruleset:  withPolicy("singleZone"),
			metadata: `labels: {application: db-connection-pooler, cluster-name: orders}`,
			want: `affinity: {podAffinity: {
				REQUIRED: [{topologyKey: ZONE, labelSelector: {matchLabels: {application: db-connection-pooler, cluster-name: orders}}}],
				PREFERRED: [{weight: 100, podAffinityTerm: {topologyKey: ZONE, labelSelector: {matchLabels: {cluster-name: orders}}}}]}}`,
		},
		"peerLabels take the derived peers' place": {
			ruleset:  withPolicy("onePerNode, peerLabels: [team, shard]"),
			metadata: `labels: {app: web, team: red}`,
			want:     apartFrom(`matchLabels: {team: red}, matchExpressions: [{key: shard, operator: DoesNotExist}]`),
		},
		"a group setting becomes the peers": {
			ruleset:  withPolicy("onePerNode, peerLabels: [tier]"),
			metadata: `annotations: {berth.dev/group: pair}`,
			want:     apartFrom(`matchLabels: {berth.dev/group: pair}`),
		},
		"no usable label: skipped, never an empty selector": {
			ruleset:  withPolicy("onePerNode, topologySpreadConstraints: [{topologyKey: rack, SOFT}]"),
			metadata: `labels: {job-name: once}`,
			notices:  []string{"NoPeers: topologySpreadConstraints skipped", "NoPeers: onePerNode skipped"},
		},
		"a term's label keys go into its selector, so that the stored pod can be made again": {
			ruleset: `rules: [{name: a, match: {}, affinity: {podAffinity: {PREFERRED: [
				{weight: 5, podAffinityTerm: {topologyKey: rack, matchLabelKeys: [a], mismatchLabelKeys: [b]}}]}}}]`,
			metadata: `labels: {tier: web, a: "1", b: "2"}`,
			want: `affinity: {podAffinity: {PREFERRED: [
				{weight: 5, podAffinityTerm: {topologyKey: rack, labelSelector: {matchLabels: {tier: web},
					matchExpressions: [NO_JOB, {key: a, operator: In, values: ["1"]}, {key: b, operator: NotIn, values: ["2"]}]}}}]}}`,
		},
		"a VM's spread leaves out its twin, and a soft constraint evens it": {
			ruleset:  withPolicy("spreadAcrossNodes"),
			metadata: launcher, cluster: threeZones(),
			want: `topologySpreadConstraints: [{topologyKey: HOST, HARD, ` + notTwin + `}, {topologyKey: HOST, SOFT, ` + notTwin + `}, {topologyKey: ZONE, SOFT, ` + notTwin + `}]`,
		},
		"an enforced preset leaves out a twin for KubeVirt": {
			ruleset: withPolicy("onePerNode, enforce: true"), metadata: launcher, user: "system:serviceaccount:kubevirt:kubevirt-controller",
			want: apartFrom(`matchLabels: {kubevirt.io: virt-launcher, vmi.kubevirt.io/id: vm1},
				matchExpressions: [{key: kubevirt.io/created-by, operator: NotIn, values: [u1]}]`),
		},
		"but for nobody else": {
			ruleset: withPolicy("onePerNode, enforce: true"), metadata: launcher, user: "tenant",
			want: apartFrom(`matchLabels: {kubevirt.io: virt-launcher, vmi.kubevirt.io/id: vm1}`),
		},
		"a VM known only by its hostname repels no launcher": {
			ruleset:  withPolicy("onePerNode"),
			metadata: `labels: {kubevirt.io: virt-launcher, vm.kubevirt.io/name: host, kubevirt.io/created-by: u1}`,
			want: apartFrom(`matchLabels: {kubevirt.io: virt-launcher, vm.kubevirt.io/name: host},
				matchExpressions: [{key: kubevirt.io/created-by, operator: DoesNotExist}]`),
		},
		"a VM's singleZone keeps its twin in": {
			ruleset:  withPolicy("singleZone"),
			metadata: launcher,
			want: `affinity: {podAffinity: {
				REQUIRED: [{topologyKey: ZONE, labelSelector: {matchLabels: {berth.dev/group: g}}}],
				PREFERRED: [{weight: 100, podAffinityTerm: {topologyKey: ZONE,
					labelSelector: {matchLabels: {kubevirt.io: virt-launcher, vmi.kubevirt.io/id: vm1}}}}]}}`,
		},
		"a label's text stays text": {
			ruleset:  withPolicy("onePerNode"),
			metadata: `labels: {"a\"b": "\"}],\n"}`,
			want:     apartFrom(`matchLabels: {"a\"b": "\"}],\n"}, matchExpressions: [NO_JOB]`),
		},
	})
}
