package engine_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
)

const profiles = `profiles: [
	{name: open, allow: {}, nodeSelector: {pool: open}, tolerations: [{key: open}]},
	{name: batch, allow: {namespaces: "sh*", namespaceSelector: {matchLabels: {tier: batch}}}, nodeSelector: {pool: batch}},
	{name: admins, nodeSelector: {pool: admins}}]`

// cozystackPod has a fact at every level.
var cozystackPod = podCase{
	metadata: `annotations: {berth.dev/node-selector: "f = pod"}, ` + ownedBy("apps/v1", "ReplicaSet", "pooler-abc") + `,
		labels: {cnpg.io/cluster: pg, cnpg.io/podRole: pooler, apps.cozystack.io/application.group: apps.cozystack.io,
			apps.cozystack.io/application.kind: Postgres, apps.cozystack.io/application.name: db}`,
	spec: claim,
	cluster: cluster{
		annotations: map[string]string{engine.NodeSelectorKey: "a=ns, b=ns"},
		objects:     map[string]map[string]string{"clusters.postgresql.cnpg.io/pg": {engine.NodeSelectorKey: "b=object,c=object"}},
		releases: map[engine.Lineage]*engine.Release{{Group: "apps.cozystack.io", Kind: "Postgres", Name: "db"}: {
			Values: selecting("c=values,d=values"), Annotations: selecting("d=release,e=release"),
		}},
		workloads: map[string]*engine.Workload{
			"ReplicaSet/pooler-abc": {
				Settings:   selecting("stale=yes"),
				Controller: kube.Reference{APIVersion: "apps/v1", Kind: "Deployment", Name: "pooler"},
			},
			"Deployment/pooler": {Settings: selecting("e=workload,f=workload")},
		},
	},
	want:    `nodeSelector: {a: ns, b: object, c: values, d: release, e: workload, f: pod}`,
	applied: "namespace,application,workload,pod",
}

func TestSettings(t *testing.T) {
	annotated := func(annotations string) string { return `annotations: {` + annotations + `}` }
	const pooler = `labels: {component: pooler}, `
	runPodCases(t, map[string]podCase{
		"each level beats the one before": cozystackPod,
		"a role's key replaces the plain one": {
			metadata: pooler + annotated(`berth.dev/node-selector: a=1, berth.dev/node-selector.pooler: b=1, berth.dev/node-selector.database: c=1`),
			want:     `nodeSelector: {b: "1"}`,
		},
		"an empty role key opts the role out": {
			metadata: pooler + annotated(`berth.dev/node-selector: a=1, berth.dev/node-selector.pooler: ""`), untouched: true,
		},
		"a bad role key is as if absent": {
			metadata: pooler + annotated(`berth.dev/node-selector: a=1, berth.dev/node-selector.pooler: oops`),
			want:     `nodeSelector: {a: "1"}`, notices: []string{`BadSetting: "oops" is not KEY=VALUE`},
		},
		"a role that is nearly the pod's warns": {
			metadata:  pooler + annotated(`berth.dev/profile.poolr: a, berth.dev/profile.pooler2: a, berth.dev/profile.database: a`),
			untouched: true, notices: []string{`BadSetting: berth.dev/profile.poolr does not apply: the pod's role is "pooler"`},
		},
		"a namespace's annotation beats its label": {
			ruleset: profiles,
			cluster: cluster{
				labels:      map[string]string{engine.EnabledLabel: "true", engine.ProfileKey: "open", engine.TopologyPolicyKey: "onePerNode"},
				annotations: map[string]string{engine.ProfileKey: "admins"},
			},
			want: `nodeSelector: {pool: admins}, ` + hardApart, applied: "profile/admins,namespace",
		},
		"a later profile is stronger, and counts once": {
			ruleset: profiles, cluster: cluster{labels: map[string]string{"tier": "batch", engine.ProfileKey: "batch"}},
			metadata: annotated(`berth.dev/profile: "open , batch"`),
			want:     `nodeSelector: {pool: batch}, tolerations: [{key: open, EQUAL}]`, applied: "profile/open,profile/batch",
		},
		"forbidden and unknown profiles are skipped": {
			ruleset: profiles, metadata: annotated(`berth.dev/profile: "open,batch,admins,opne"`),
			want: `nodeSelector: {pool: open}, tolerations: [{key: open, EQUAL}]`,
			notices: []string{
				`BadSetting: "batch" is not allowed`, `BadSetting: "admins" is not allowed`, `BadSetting: unknown profile "opne" (did you mean "open"?)`,
			},
		},
		"appSettings binds applications and not namespaces": {
			ruleset: `appSettings: {nodeSelectorKeys: [disk]}`, cluster: cluster{annotations: map[string]string{engine.NodeSelectorKey: "zone=a"}},
			metadata: annotated(`berth.dev/node-selector: "disk=ssd,pool=db"`),
			want:     `nodeSelector: {disk: ssd, zone: a}`, notices: []string{`BadSetting: may not select on "pool"`},
		},
		"an empty appSettings list allows no key": {
			ruleset: `appSettings: {nodeSelectorKeys: []}`, metadata: annotated(`berth.dev/node-selector: disk=ssd`),
			untouched: true, notices: []string{`BadSetting: "disk"`},
		},
		"a misspelt key warns, and the rest applies": {
			metadata: annotated(`berth.dev/topologyPolicy: singleZone, berth.dev/node-selector: a=b`),
			want:     `nodeSelector: {a: b}`, notices: []string{`BadSetting: did you mean "topology-policy"?`},
		},
		"two presets of one level are both skipped": {
			metadata:  annotated(`berth.dev/topology-policy: "singleZone,spreadAcrossZones"`),
			untouched: true, notices: []string{"BadSetting: clashes"},
		},
		"values that the API server would refuse are skipped": {
			metadata:  annotated(`berth.dev/node-selector: "a b=c,d=e f", berth.dev/group: "x/y", berth.dev/ignore: "yes"`),
			untouched: true,
			notices:   []string{"BadSetting: not a label key", "BadSetting: not a label value", `BadSetting: "x/y"`, "BadSetting: not a boolean"},
		},
		"a long list is refused whole": {
			metadata:  annotated(`berth.dev/node-selector: "` + strings.Repeat("a=b,", 32) + `"`),
			untouched: true, notices: []string{"BadSetting: more than 32 items"},
		},
		"control characters are escaped": {
			metadata:  annotated(`"berth.dev/\e[2J\n": x, berth.dev/profile: "\e[2J"`),
			untouched: true, notices: []string{`BadSetting: berth.dev/\x1b[2J\n`, `BadSetting: "\x1b[2J"`},
		},
		"a pod can take back its namespace's ignore": {
			ruleset: withPolicy("onePerNode"), cluster: cluster{labels: map[string]string{engine.IgnoreKey: "true"}},
			metadata: annotated(`berth.dev/ignore: "false"`), want: hardApart,
		},
	})
}

func TestManyBadSettingsGiveFewWarnings(t *testing.T) {
	var keys []string
	for i := range 1000 {
		keys = append(keys, fmt.Sprintf("berth.dev/typo%d: x", i))
	}
	c := podCase{metadata: "annotations: {" + strings.Join(keys, ",") + "}"}
	decision, _ := admit(t, compile(t, ""), cluster{}, "", c.pod(t))
	assert.Len(t, decision.Notices, 8)
}

func TestAFactThatCannotBeHadFailsTheDecision(t *testing.T) {
	for _, method := range []string{"Namespace", "Workload", "ApplicationObject", "Release", "Claim"} {
		t.Run(method, func(t *testing.T) {
			facts := cozystackPod.cluster
			facts.broken = method
			decision, err := compile(t, "").Decide(t.Context(), &engine.Input{Facts: facts, Object: read(t, cozystackPod.pod(t))})
			require.ErrorIs(t, err, assert.AnError)
			assert.Zero(t, decision)
		})
	}
}

func TestTopmostOwner(t *testing.T) {
	facts := cluster{workloads: map[string]*engine.Workload{
		"Job/manual":        {Controller: kube.Reference{APIVersion: "batch/v1", Kind: "CronJob", Name: "report"}},
		"Job/once-29969763": {},
		"StatefulSet/loop":  {Controller: kube.Reference{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "loop"}},
	}}
	for name, c := range map[string]struct{ metadata, kind, owner string }{
		"a bare pod":                  {`name: bare`, "Pod", "Pod/bare"},
		"a CronJob, not its Job":      {ownedBy("batch/v1", "Job", "manual"), "CronJob", "CronJob/report"},
		"a Job that has no CronJob":   {ownedBy("batch/v1", "Job", "once-29969763"), "Job", "Job/once-29969763"},
		"a missing scheduled Job":     {ownedBy("batch/v1", "Job", "report-29969763"), "CronJob", "CronJob/report"},
		"a missing Job with a date":   {ownedBy("batch/v1", "Job", "load-20261225"), "Job", "Job/load-20261225"},
		"a missing ReplicaSet":        {`labels: {pod-template-hash: abc}, ` + ownedBy("apps/v1", "ReplicaSet", "web-abc"), "Deployment", "Deployment/web"},
		"a Rollout is not built in":   {`labels: {rollouts-pod-template-hash: abc}, ` + ownedBy("apps/v1", "ReplicaSet", "web-abc"), "ReplicaSet", "Rollout/web"},
		"another group's StatefulSet": {ownedBy("apps.kruise.io/v1", "StatefulSet", "db"), "Pod", "StatefulSet/db"},
		"an owner that owns itself":   {ownedBy("apps/v1", "StatefulSet", "loop"), "StatefulSet", "StatefulSet/loop"},
	} {
		t.Run(name, func(t *testing.T) {
			decision, _ := admit(t, compile(t, ""), facts, "", (&podCase{metadata: c.metadata}).pod(t))
			assert.Equal(t, c.kind, decision.Identity.Kind)
			assert.Equal(t, c.owner, decision.Owner.Kind+"/"+decision.Owner.Name)
		})
	}
}

func TestUnknownNamespaceLabelsMatchNothing(t *testing.T) {
	policy := compile(t, `rules: [
		{name: named, match: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}}, nodeSelector: {a: b}},
		{name: other, match: {role: other, namespaceSelector: {matchLabels: {env: dev}}}, nodeSelector: {c: d}},
		{name: not-prod, match: {namespaceSelector: {matchExpressions: [{key: env, operator: NotIn, values: [prod]}]}}, nodeSelector: {e: f}}]`)
	decision, _ := admit(t, policy, engine.Offline{}, "", (&podCase{}).pod(t))
	assert.Equal(t, []string{"named"}, decision.Rules)
	assertNotices(t, []string{"UnknownNamespace: rule/not-prod is skipped"}, decision.Notices)
}

func TestAnOperatorsCopyOfASettingCountsOnlyWithoutItsOriginal(t *testing.T) {
	const rabbitMQ = "labels: {app.kubernetes.io/part-of: rabbitmq, app.kubernetes.io/component: rabbitmq, app.kubernetes.io/name: bus}, "
	const redis = "labels: {app.kubernetes.io/part-of: redis-failover, redisfailovers.databases.spotahome.com/name: bus}, "
	owned := ownedBy("apps/v1", "StatefulSet", "bus")
	workloads := map[string]*engine.Workload{"StatefulSet/bus": {Settings: selecting("copy=old")}}
	cleared := cluster{workloads: workloads, objects: map[string]map[string]string{
		"rabbitmqclusters.rabbitmq.com/bus": {}, "redisfailovers.databases.spotahome.com/bus": {}, "postgresqls.acid.zalan.do/bus": {},
	}}
	runPodCases(t, map[string]podCase{
		"RabbitMQ": {cluster: cleared, metadata: rabbitMQ + owned, untouched: true},
		"Redis":    {cluster: cleared, metadata: redis + owned, untouched: true},
		"the pod's own settings count": {
			cluster: cleared, metadata: redis + owned + ", annotations: {berth.dev/node-selector: copy=old}", want: "nodeSelector: {copy: old}", applied: "pod",
		},
		"the resource cannot be read":     {cluster: cluster{workloads: workloads}, metadata: rabbitMQ + owned, want: "nodeSelector: {copy: old}"},
		"an operator that copies nothing": {cluster: cleared, metadata: "labels: {application: spilo, cluster-name: bus}, " + owned, want: "nodeSelector: {copy: old}"},
	})
}
