package engine_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-k8s/berth/pkg/engine"
)

// workload writes a manifest. Its template has the label tier=web by default.
type workload struct {
	kind, metadata, templateMetadata, spec string
}

func (w workload) json(t testing.TB) []byte {
	if w.templateMetadata == "" {
		w.templateMetadata = "labels: {tier: web}"
	}
	spec := "template: {metadata: {" + w.templateMetadata + "}, spec: {" + w.spec + "}}"
	if w.kind == "CronJob" {
		spec = "jobTemplate: {spec: {" + spec + "}}"
	}
	return toJSON(t, "kind: "+w.kind+", metadata: {"+w.metadata+"}, spec: {"+spec+"}")
}

func templateOf(t testing.TB, data []byte) placed {
	type templated struct{ Template *placed }
	spec := decode[struct {
		Spec struct {
			templated
			JobTemplate struct{ Spec templated }
		}
	}](t, data).Spec
	if spec.Template != nil {
		return *spec.Template
	}
	return *spec.JobTemplate.Spec.Template
}

func update(t testing.TB, policy *engine.Policy, old, next []byte) (*engine.Decision, []byte) {
	t.Helper()
	decision, err := policy.Decide(t.Context(), &engine.Input{Facts: cluster{}, Object: read(t, next), OldObject: read(t, old)})
	require.NoError(t, err)
	return decision, apply(t, next, decision.Patch())
}

func TestWhichRulesReachATemplate(t *testing.T) {
	policy := compile(t, `rules: [
		{name: pods, match: {}, nodeSelector: {pods: "1"}},
		{name: template, target: template, match: {}, nodeSelector: {template: "1"}},
		{name: daemons, match: {kinds: DaemonSet}, nodeSelector: {daemons: "1"}},
		{name: enforced, enforce: true, match: {}, nodeSelector: {enforced: "1"}}]`)
	operator := ownedBy("example.com/v1", "Database", "db")
	const template = `nodeSelector: {template: "1"}`
	for name, c := range map[string]struct {
		workload
		want string
	}{
		"Deployment":             {workload{kind: "Deployment"}, template},
		"StatefulSet":            {workload{kind: "StatefulSet"}, template},
		"CronJob":                {workload{kind: "CronJob"}, template},
		"settings wait for pods": {workload{kind: "Deployment", metadata: `annotations: {berth.dev/node-selector: a=b, berth.dev/group: g}`}, template},
		"Job":                    {workload{kind: "Job"}, ""},
		"ignored":                {workload{kind: "Deployment", metadata: `annotations: {berth.dev/ignore: "true"}`}, ""},
		"owned by an operator":   {workload{kind: "Deployment", metadata: operator}, ""},
		"reconciled by Zalando":  {workload{kind: "StatefulSet", templateMetadata: `labels: {application: spilo}`}, ""},
		"DaemonSet":              {workload{kind: "DaemonSet"}, `nodeSelector: {daemons: "1", enforced: "1"}`},
		"managed DaemonSet":      {workload{kind: "DaemonSet", metadata: operator}, `nodeSelector: {enforced: "1"}`},
	} {
		t.Run(name, func(t *testing.T) {
			decision, patched := admit(t, policy, cluster{}, "", c.json(t))
			assert.Equal(t, c.want == "", decision.Patch() == nil)
			templateOf(t, patched).assertScheduling(t, c.want)
		})
	}
}

func TestPresetsInATemplate(t *testing.T) {
	policy := compile(t, withPolicy("onePerNode, target: template, enforce: true"))

	_, patched := admit(t, policy, cluster{}, "", workload{kind: "Deployment"}.json(t))
	templateOf(t, patched).assertScheduling(t,
		`affinity: {podAntiAffinity: {REQUIRED: [{topologyKey: HOST, WEB_PEERS, matchLabelKeys: [pod-template-hash]}]}}`)

	decision, patched := admit(t, policy, cluster{}, "", workload{kind: "DaemonSet"}.json(t))
	templateOf(t, patched).assertScheduling(t, "")
	assertNotices(t, []string{"NotForDaemonSet: onePerNode skipped"}, decision.Notices)
}

func TestATemplatesPeersNeverRuleOutItsOwnPods(t *testing.T) {
	const (
		web    = `labelSelector: {matchLabels: {tier: web}}`
		ownJob = `labelSelector: {matchExpressions: [{key: job-name, operator: Exists}]}, matchLabelKeys: [batch.kubernetes.io/job-name]`
	)
	for _, c := range []struct {
		kind, rule, want string
		notices          []string
	}{
		{
			kind: "Job", rule: "topologyPolicy: onePerNode, peerLabels: [tier, job-name]",
			want: `affinity: {podAntiAffinity: {REQUIRED: [{topologyKey: HOST, ` + web + `, matchLabelKeys: [job-name]}]}}`,
		},
		{
			kind: "Deployment", rule: "topologyPolicy: [singleZone, onePerNode], peerLabels: [tier, pod-template-hash]",
			want: `affinity: {podAffinity: {REQUIRED: [{topologyKey: ZONE, ` + web + `, matchLabelKeys: [pod-template-hash]}]},
				podAntiAffinity: {REQUIRED: [{topologyKey: HOST, ` + web + `, matchLabelKeys: [pod-template-hash]}]}}`,
		},
		{
			kind: "StatefulSet", rule: "topologyPolicy: onePerNode, peerLabels: [tier, job-name]",
			want: `affinity: {podAntiAffinity: {REQUIRED: [{topologyKey: HOST,
				labelSelector: {matchLabels: {tier: web}, matchExpressions: [{key: job-name, operator: DoesNotExist}]}}]}}`,
		},
		{
			kind: "Job", rule: "affinity: {podAffinity: {REQUIRED: [{topologyKey: HOST}]}}, peerLabels: [tier, job-name]",
			want: `affinity: {podAffinity: {REQUIRED: [{topologyKey: HOST, ` + web + `, matchLabelKeys: [job-name]}]}}`,
		},
		{kind: "Job", rule: "topologyPolicy: onePerNode", want: `affinity: {podAntiAffinity: {REQUIRED: [{topologyKey: HOST, ` + ownJob + `}]}}`},
		{
			kind: "CronJob", rule: "affinity: {podAffinity: {REQUIRED: [{topologyKey: HOST}]}}",
			want: `affinity: {podAffinity: {REQUIRED: [{topologyKey: HOST, ` + ownJob + `}]}}`,
		},
		{
			kind: "Job", rule: "affinity: {podAffinity: {REQUIRED: [{topologyKey: HOST, matchLabelKeys: [team]}]}}, peerLabels: [tier, job-name]",
			want:    `affinity: {podAffinity: {REQUIRED: [{topologyKey: HOST, ` + web + `, matchLabelKeys: [team]}]}}`,
			notices: []string{"NoPeers: does not count peers by job-name"},
		},
	} {
		manifest := workload{kind: c.kind}.json(t)
		decision, err := compile(t, "rules: [{name: a, "+c.rule+"}]").Decide(t.Context(), &engine.Input{Purpose: engine.Render, Facts: engine.Offline{}, Object: read(t, manifest)})
		require.NoError(t, err)
		templateOf(t, apply(t, manifest, decision.Patch())).assertScheduling(t, c.want)
		assertNotices(t, c.notices, decision.Notices)
	}
}

func TestUpdates(t *testing.T) {
	first := compile(t, `rules: [{name: a, target: template, match: {}, replace: [podAffinity],
		nodeSelector: {pool: one}, tolerations: [{key: one}], `+nodeTerms(in("gen", "one"))+`}]`)
	second := compile(t, `rules: [{name: a, target: template, match: {}, tolerations: [{key: two}]}]`)
	const own = `nodeSelector: {own: "1"}, affinity: {podAffinity: {REQUIRED: [{topologyKey: rack}]}}`
	manifest := workload{kind: "Deployment", spec: own + `, tolerations: [{key: own}], containers: [{image: v1}]`}.json(t)
	_, stored := admit(t, first, cluster{}, "", manifest)
	edit := func(data []byte, from, to string) []byte {
		require.Contains(t, string(data), from)
		return bytes.Replace(data, []byte(from), []byte(to), 1)
	}

	for name, next := range map[string][]byte{
		"written back as it is":         stored,
		"replaced by the manifest":      manifest,
		"an atomic list applied again":  edit(stored, `,{"key":"one","operator":"Equal"}`, ""),
		"an atomic map applied again":   edit(stored, `,"pool":"one"`, ""),
		"a removed field applied again": edit(stored, `"affinity":{`, `"affinity":{"podAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":[{"topologyKey":"rack"}]},`),
	} {
		t.Run(name+" keeps the old placement", func(t *testing.T) {
			_, got := update(t, second, stored, next)
			assert.JSONEq(t, string(stored), string(got))
		})
	}
	t.Run("a template that predates a rule stays without it", func(t *testing.T) {
		decision, _ := update(t, second, manifest, manifest)
		assert.Nil(t, decision.Patch())
	})
	t.Run("a new image takes the new rule and keeps the owner's values", func(t *testing.T) {
		_, got := update(t, second, stored, edit(stored, `"v1"`, `"v2"`))
		templateOf(t, got).assertScheduling(t, own+`, tolerations: [{key: own}, {key: two, EQUAL}]`)
	})
	t.Run("so does the owner's new toleration", func(t *testing.T) {
		_, got := update(t, second, stored, edit(stored, `{"key":"own"},{"key":"one","operator":"Equal"}`, `{"key":"new"}`))
		templateOf(t, got).assertScheduling(t, own+`, tolerations: [{key: new}, {key: two, EQUAL}]`)
	})
	t.Run("a change in an unknown field is the owner's", func(t *testing.T) {
		_, got := update(t, second, stored, edit(stored, `"affinity":{`, `"affinity":{"future":1,`))
		assert.Contains(t, string(got), `"future":1`)
	})
}

func TestSettingsAreCheckedWhenWritten(t *testing.T) {
	policy := compile(t, profiles+`, appSettings: {nodeSelectorKeys: [disk]}`)
	annotated := func(annotations string) workload {
		return workload{kind: "Deployment", metadata: "annotations: {" + annotations + "}"}
	}
	gone := annotated(`berth.dev/profile: gone`)
	for name, c := range map[string]struct {
		old, next workload
		want      string
	}{
		"good settings": {next: annotated(`berth.dev/profile.pooler: open, berth.dev/node-selector: disk=ssd, berth.dev/applied: x`)},
		"a misspelt preset": {
			next: annotated(`berth.dev/topology-policy.db: spreadAcrossZone`),
			want: `berth.dev/topology-policy.db: unknown preset "spreadAcrossZone" (did you mean "spreadAcrossZones"?); choose from spreadAcrossZones, ` +
				`preferSpreadAcrossZones, singleZone, preferSingleZone, spreadAcrossNodes, preferSpreadAcrossNodes, onePerNode, preferOnePerNode, none`,
		},
		"a forbidden profile lists only those allowed": {
			next: annotated(`berth.dev/profile: admins`),
			want: `berth.dev/profile: profile "admins" is not allowed in this namespace; choose from open`,
		},
		"a forbidden key, in a Job's template": {
			next: workload{kind: "Job", templateMetadata: `annotations: {berth.dev/node-selector: pool=db}`},
			want: `in the pod template, berth.dev/node-selector: applications may not select on "pool"; choose from disk`,
		},
		"the namespace's label": {
			next: annotated(`berth.dev/enabled: "false"`),
			want: `berth.dev/enabled: this is a namespace's label; to opt out, set berth.dev/ignore: "true"`,
		},
		"a bad setting that was there already": {old: gone, next: gone},
		"a bad setting that changed":           {old: annotated(`berth.dev/profile: open`), next: gone, want: `berth.dev/profile: unknown profile "gone"; choose from open`},
		"a managed workload":                   {next: workload{kind: "Job", metadata: gone.metadata + ", " + ownedBy("batch/v1", "CronJob", "c")}},
	} {
		t.Run(name, func(t *testing.T) {
			var old []byte
			if c.old.kind != "" {
				old = c.old.json(t)
			}
			decision, _ := update(t, policy, old, c.next.json(t))
			assert.Equal(t, c.want, decision.Refusal)
		})
	}
}

func TestSettingsOnAJobTemplateWarn(t *testing.T) {
	cronJob := toJSON(t, `kind: CronJob, spec: {jobTemplate: {metadata: {annotations: {berth.dev/profile: a}}, spec: {template: {}}}}`)
	decision, _ := admit(t, compile(t, ""), cluster{}, "", cronJob)
	assertNotices(t, []string{"BadSetting: put them on the CronJob"}, decision.Notices)
}

func TestRenderWritesEveryRuleAndNoRecord(t *testing.T) {
	policy := compile(t, poolerRule)
	manifest := workload{kind: "Job", metadata: `annotations: {berth.dev/node-selector: disk=ssd}`, spec: nodeTerms(in("pool", "db"))}.json(t)
	decision, err := policy.Decide(t.Context(), &engine.Input{Purpose: engine.Render, Facts: engine.Offline{}, Object: read(t, manifest)})
	require.NoError(t, err)
	template := templateOf(t, apply(t, manifest, decision.Patch()))
	template.assertScheduling(t, `nodeSelector: {pool: pooler, disk: ssd}, tolerations: [{key: pooler, EQUAL}]`)
	assert.Equal(t, map[string]string{engine.AppliedAnnotation: "rule/poolers,workload"}, template.Metadata.Annotations)
}
