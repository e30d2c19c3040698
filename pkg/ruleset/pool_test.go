package ruleset

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/kube"
)

func TestPoolErrors(t *testing.T) {
	const labelled = "nodeLabel: a=b, "
	for body, want := range map[string]string{
		"":                                  ".nodeLabel: is required",
		"nodeLabel: pool":                   ".nodeLabel: has no value; write pool=VALUE",
		"nodeLabel: {pool: gpu}":            ".nodeLabel: must be a string, not a mapping; write KEY=VALUE",
		"nodeLabel: 'a=b,c=d'":              `.nodeLabel: "a=b,c=d" is more than one label`,
		"nodeLabel: 'pool: gpu'":            `.nodeLabel: "pool: gpu" is not a label key`,
		"nodeLabel: a==b":                   `.nodeLabel: "=b" is not a label value`,
		"nodeLabel: a=b, namespaceLabel: t": ".nodeLabel: takes its value from namespaceLabel; write just a",
		"nodeLabel: a, namespaceLabel: t=u": `.namespaceLabel: "t=u" is not a label key`,

		labelled + "taints: [a=b]":                                   `.taints: "a=b" is not a taint; write KEY=VALUE:EFFECT`,
		labelled + "taints: 'a:NoSchedule,b:NoSchedule'":             `.taints: "a:NoSchedule,b:NoSchedule" is not a taint; write a list`,
		labelled + "taints: [{key: a, effect: NoSchedule}]":          ".taints: must be a string, not a mapping; write KEY=VALUE:EFFECT",
		labelled + "taints: [a:Noschedule]":                          `.taints: "Noschedule" is not supported; did you mean "NoSchedule"?`,
		labelled + "taints: [a:NoSchedule, a=b:NoSchedule]":          ".taints[1]: a node can have only one taint with this key and effect",
		labelled + "taints: node.kubernetes.io/not-ready:NoSchedule": ".taints: Kubernetes sets and removes",
		labelled + "taints: [a, b, c, d, e, f, g, h, i]":             ".taints: has more than 8 taints",
		labelled + "reserved: true":                                  ".taints: a reserved pool needs a NoSchedule or NoExecute taint",
		labelled + "reserved: true, taints: a:PreferNoSchedule":      ".taints: a reserved pool needs",
		labelled + "reserved: ":                                      ".reserved: has no value",
		labelled + "allow: {namespaceSelector: }":                    ".allow.namespaceSelector: has no value",
		labelled + "allow: {namespaces: []}":                         ".allow.namespaces: is empty",
		labelled + "allow: {selector: {}}":                           ".allow.selector: unknown field",
	} {
		assertOneError(t, "pools: [{name: a, "+body+"}]", "pools[0]", want)
	}
}

func TestErrorsInMatchesOnTheSpec(t *testing.T) {
	for body, want := range map[string]string{
		"requests: []":                                   ".requests: is empty",
		"requests: {nvidia.com/gpu: 1}":                  ".requests: must be a string, not a mapping; name the resource, with no amount",
		"requests: nvidia.com/gpu=1":                     `.requests: "nvidia.com/gpu=1" is not a resource's name`,
		"requests: '*/gpu'":                              `.requests: "*/gpu" may have "*" only at its end`,
		"images: ''":                                     `.images: "" is not an image`,
		"images: 'a, b'":                                 `.images: "a, b" is not an image; write a list`,
		"selectsOn: {pool: gpu}":                         ".selectsOn: must be a string, not a mapping; write KEY=VALUE",
		"selectsOn: [pool, pool!=gpu]":                   `.selectsOn[1]: "pool!=gpu" is not a node label`,
		"except: ":                                       ".except: is blank",
		"except: null":                                   ".except: is blank",
		"except: {}":                                     ".except: is blank",
		"except: []":                                     ".except: is blank",
		"except: [{role: a}, {selector: {}}]":            ".except[1]: is blank",
		"except: [{role: a}, {role: b, selector: }]":     ".except[1].selector: has no value",
		"except: {rol: a}":                               `.except.rol: unknown field; did you mean "role"?`,
		"except: {kinds: Jobs}":                          `.except.kinds: "Jobs" is not supported`,
		"except: {role: a, except: {instance: staging}}": ".except.except: cannot stand inside except",
	} {
		assertOneError(t, "rules: [{name: a, match: {"+body+"}}]", "rules[0].match", want)
	}
	_, err := Parse("rules.yaml", []byte(header+`rules: [{name: a, match: {requests: [cpu, "*", nvidia.*, nvidia.com/*, hugepages-*], selectsOn: [a=, a=*, a=b-*, a.io/*]}}]`))
	assert.NoError(t, err)
}

func FuzzPoolLabelsAndTaints(f *testing.F) {
	f.Add("pool=gpu", "nvidia.com/gpu=present:NoSchedule")
	f.Add("a=", "a=:NoExecute")
	f.Fuzz(func(t *testing.T, label, taint string) {
		rulesets, err := Parse("rules.yaml", fmt.Appendf(nil, header+"pools: [{name: a, nodeLabel: %q, taints: %q}]", label, taint))
		if err != nil {
			return
		}
		pool := rulesets[0].Pools[0]
		got := pool.TaintsFor("")[0]
		for _, pair := range []kube.Label{pool.Label(), {Key: got.Key, Value: got.Value}} {
			assert.Empty(t, append(content.IsLabelKey(pair.Key), content.IsLabelValue(pair.Value)...))
		}
		assert.Equal(t, strings.Replace(taint, "=:", ":", 1), got.ToString())
	})
}

// holding returns a content. Each word defines a pool (+NAME), or is a rule that names one.
func holding(t *testing.T, configMap, words string) *Content {
	t.Helper()
	if words == "" {
		return nil
	}
	var pools, rules string
	for i, word := range strings.Fields(words) {
		if name, defines := strings.CutPrefix(word, "+"); defines {
			pools += fmt.Sprintf("{name: %s, nodeLabel: pool=%[1]s, taints: a:NoSchedule, reserved: true},", name)
		} else if word != "-" {
			rules += fmt.Sprintf("{name: %s%d, pool: %s},", configMap, i, word)
		}
	}
	c := ParseConfigMap(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: configMap}, Data: map[string]string{"k": header + "rules: [" + rules + "]\npools: [" + pools + "]"},
	})
	require.NoError(t, c.Err)
	return c
}

// configMaps takes each as "CURRENT" if that is in force, or else "LASTGOOD>CURRENT". They are named a, b and so on.
func configMaps(t *testing.T, states ...string) (all []ConfigMap) {
	t.Helper()
	for i, state := range states {
		cm := ConfigMap{Name: string(rune('a' + i))}
		before, now, changed := strings.Cut(state, ">")
		cm.LastGood = holding(t, cm.Name, before)
		if cm.Current = cm.LastGood; changed {
			cm.Current = holding(t, cm.Name, now)
		}
		all = append(all, cm)
	}
	return all
}

func reserving(from, to int) (words string) {
	for i := from; i < to; i++ {
		words += fmt.Sprintf(" +p%d", i)
	}
	return words
}

func TestLinkingPools(t *testing.T) {
	for name, tc := range map[string]struct {
		states []string
		// errs holds a part of each member's error.
		errs  []string
		pools int
	}{
		"a pool may stand elsewhere":     {[]string{">gpu", ">+gpu"}, []string{"", ""}, 1},
		"an equal copy counts once":      {[]string{"+gpu gpu", ">+gpu"}, []string{"", ""}, 1},
		"a pool moves":                   {[]string{"+gpu>-", "gpu", ">+gpu"}, []string{"", "", ""}, 1},
		"a pool goes with its last use":  {[]string{"+gpu>-", "gpu>-"}, []string{"", ""}, 0},
		"an undefined pool":              {[]string{"+gpu", "gpu>gpus"}, []string{"", `b/k:3:26: rules[0].pool: no pool is named "gpus"; define it under pools, or did you mean "gpu"?`}, 1},
		"removing one in use":            {[]string{"+gpu +db>+db", "gpu"}, []string{`a/k:1:1: pools: lacks the pool "gpu", which is in use at b/k:3:26`, ""}, 2},
		"removing one in its own use":    {[]string{"+gpu gpu>gpu"}, []string{`no pool is named "gpu"`}, 1},
		"falling back brings a use back": {[]string{"+gpu>-", "gpu>typo"}, []string{"lacks the pool", "no pool is named"}, 1},
		"a loser's pools go with it":     {[]string{">+gpu typo", ">gpu"}, []string{`"typo"`, `"gpu"`}, 0},
		"as many reserved as may be":     {[]string{reserving(0, 40), ">" + reserving(30, MaxReservedPools)}, []string{"", ""}, MaxReservedPools},
		"the newcomer reserves too many": {[]string{">+one", reserving(0, MaxReservedPools)}, []string{"pools[0].reserved: more than 64 pools are reserved", ""}, MaxReservedPools},
	} {
		t.Run(name, func(t *testing.T) {
			set := Link(configMaps(t, tc.states...))
			for i, m := range set {
				if tc.errs[i] == "" {
					assert.NoError(t, m.Err)
					assert.Same(t, m.Current, m.InForce)
				} else {
					assert.ErrorContains(t, m.Err, tc.errs[i])
					assert.Same(t, m.LastGood, m.InForce)
				}
			}
			assert.Len(t, Pools(set.Rulesets()), tc.pools)
			assert.Equal(t, strings.Join(tc.errs, "") != "", set.Err() != nil, set.Err())
		})
	}
}

func TestFewReservedPoolsMayBePerNamespace(t *testing.T) {
	text := header + "pools:\n"
	for i := range maxReservedPerNamespace + 1 {
		text += fmt.Sprintf("- {name: p%d, nodeLabel: k%[1]d, namespaceLabel: k%[1]d, taints: a:NoSchedule, reserved: true}\n", i)
	}
	manifests, err := ParseFile("rules.yaml", []byte(text))
	require.NoError(t, err)
	assert.ErrorContains(t, Link(ConfigMapsOf(manifests)).Err(), "rules.yaml:8:3: pools[4].reserved: more than 4 reserved pools have a namespaceLabel")
}

func TestOnlyThePoolsInUseOutliveTheirConfigMap(t *testing.T) {
	gone := func() []ConfigMap { return []ConfigMap{{Name: "z", LastGood: holding(t, "z", "+gpu +db db")}} }
	set := Link(configMaps(t, "gpu")).Retain(gone)
	require.Len(t, set, 2)
	assert.NoError(t, set[0].Err)
	assert.ErrorContains(t, set[1].Err, `the ConfigMap is gone, but its pool "gpu" is in use at a/k:3:26`)
	kept := set.Rulesets()[1]
	assert.Empty(t, kept.Rules)
	require.Len(t, kept.Pools, 1)
	assert.Equal(t, "gpu", kept.Pools[0].Name)

	after, _, err := set.Apply([]ConfigMap{{Name: "z", Current: holding(t, "z", "-")}})
	assert.NoError(t, err)
	assert.Len(t, Pools(after.Rulesets()), 1)
	after, _, err = set.Apply([]ConfigMap{{Name: "b", Current: holding(t, "b", "+gpu")}})
	assert.NoError(t, err)
	assert.False(t, after[len(after)-1].Gone())
	assert.Len(t, Link(configMaps(t, ">gpu")).Retain(gone), 1, "a new use does not bring a pool back")
}
