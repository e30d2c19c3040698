package engine_test

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
)

const poolerRule = `rules: [{name: poolers, match: {}, replace: [nodeAffinity, tolerations], nodeSelector: {pool: pooler}, tolerations: [{key: pooler}]}]`

// recordV1 is what poolerRule and a group setting leave on a pod that came with
// the database's fields. Every later release must read it.
const recordV1 = `{"v":1,"group":"g@","nodeSelector":{"added":["oo0oYVaII-8_s9oC6BS3QQ"]},` +
	`"tolerations":{"added":["56JwjVTohnKbRtOkA-lhOQ"],"removed":[{"key":"db"}]},` +
	`"nodeAffinity.required":{"left":"AAAAAAAAAAAAAAAAAAAAAA",` +
	`"removed":[{"matchExpressions":[{"key":"pool","operator":"In","values":["db"]}]}]}}`

func withRecord(record string) string {
	return `annotations: {berth.dev/record: ` + strconv.Quote(record) + `}`
}

func TestRecordFormat(t *testing.T) {
	c := podCase{metadata: `annotations: {berth.dev/group: g}`, spec: `tolerations: [{key: db}], ` + nodeTerms(in("pool", "db"))}
	_, patched := admit(t, compile(t, poolerRule), cluster{}, "", c.pod(t))
	// The toleration now has an operator, and so another digest.
	assert.JSONEq(t, strings.Replace(recordV1, "56JwjVTohnKbRtOkA-lhOQ", "fN6ofb8GwPRKz1a6oYysfQ", 1), decode[placed](t, patched).Metadata.Annotations[engine.RecordAnnotation])
}

func TestRecordIsUndone(t *testing.T) {
	c := podCase{
		metadata: `labels: {berth.dev/group: g}, ` + withRecord(recordV1),
		spec:     `nodeSelector: {pool: pooler}, tolerations: [{key: pooler}, {key: from-another-webhook}]`,
	}
	// The rule vouches for the record, and no longer matches.
	_, patched := admit(t, compile(t, strings.Replace(poolerRule, "match: {}", "match: {role: pooler}", 1)), cluster{}, "", c.pod(t))
	pod := decode[placed](t, patched)
	pod.assertScheduling(t, `tolerations: [{key: from-another-webhook}, {key: db}], `+nodeTerms(in("pool", "db")))
	assert.Empty(t, pod.Metadata.Annotations)
	assert.Empty(t, pod.Metadata.Labels)
}

func TestACopiedRecordTakesNoLabelFromAControllersPod(t *testing.T) {
	c := podCase{metadata: `labels: {berth.dev/group: g}, ` + withRecord(`{"v":1,"group":"g@old"}`) +
		`, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: new, controller: true}]`}
	_, patched := admit(t, compile(t, ""), cluster{}, "", c.pod(t))
	assert.Equal(t, map[string]string{engine.GroupKey: "g"}, decode[placed](t, patched).Metadata.Labels)
}

func TestWhatTheOwnerDeletedStaysDeleted(t *testing.T) {
	c := podCase{spec: `tolerations: [{key: kept}, {key: deleted}]`}
	_, patched := admit(t, compile(t, `rules: [{name: a, replace: [tolerations], tolerations: [{key: kept}]}]`), cluster{}, "", c.pod(t))
	_, patched = admit(t, compile(t, ""), cluster{}, "", bytes.Replace(patched, []byte(`{"key":"kept","operator":"Equal"}`), []byte(`{"key":"new"}`), 1))
	decode[placed](t, patched).assertScheduling(t, `tolerations: [{key: new}]`)
}

func TestTolerationsThatAreAppliedAgainAreNotPutBackToo(t *testing.T) {
	const own = `tolerations: [{key: a, operator: Exists}, {key: a, value: b}, {key: a, value: b}]`
	_, patched := admit(t, compile(t, `rules: [{name: a, tolerations: [{key: a, operator: Exists}, {key: a, value: b}]}]`), cluster{}, "", (&podCase{spec: own}).pod(t))
	again := podCase{spec: own, metadata: withRecord(decode[placed](t, patched).Metadata.Annotations[engine.RecordAnnotation])}
	_, patched = admit(t, compile(t, ""), cluster{}, "", again.pod(t))
	decode[placed](t, patched).assertScheduling(t, own)
}

func TestATolerationThatARuleCoveredIsPutBack(t *testing.T) {
	const own = `tolerations: [{key: a, value: b, effect: NoSchedule}]`
	const rule = `rules: [{name: a, match: {}, tolerations: [{key: a, operator: Exists}]}]`
	_, patched := admit(t, compile(t, rule), cluster{}, "", (&podCase{spec: own}).pod(t))
	decode[placed](t, patched).assertScheduling(t, `tolerations: [{key: a, operator: Exists}]`)
	_, patched = admit(t, compile(t, strings.Replace(rule, "match: {}", "match: {role: other}", 1)), cluster{}, "", patched)
	decode[placed](t, patched).assertScheduling(t, own)
}

func TestRecordIsUntrusted(t *testing.T) {
	const rule = `rules: [{name: a, match: {}, nodeSelector: {pool: web}}]`
	const placedByRule = `nodeSelector: {pool: web}`
	cases := map[string]podCase{
		"copied from another pod": {ruleset: rule, metadata: withRecord(recordV1), want: placedByRule},
		"forged against an enforced rule": {
			ruleset:  `rules: [{name: a, match: {}, enforce: true, nodeSelector: {pool: web}}]`,
			metadata: withRecord(`{"v":1,"nodeSelector":{"removed":[{"pool":"db"}]}}`), want: placedByRule,
		},
		"what nothing vouches for stays, and gets no contradiction beside it": {
			metadata: withRecord(recordV1), spec: `nodeSelector: {pool: pooler}, tolerations: [{key: pooler}]`,
			want: `nodeSelector: {pool: pooler}, tolerations: [{key: pooler}]`,
		},
		"a toleration that no source could have removed is not put back": {
			metadata: withRecord(`{"v":1,"tolerations":{"left":"AAAAAAAAAAAAAAAAAAAAAA","removed":[{"operator":"Exists"}]}}`),
		},
		"a value that was changed since stays": {
			metadata: withRecord(recordV1), spec: `nodeSelector: {pool: mine}`, want: `nodeSelector: {pool: mine}`,
		},
	}
	for name, record := range map[string]string{
		"not JSON":          `{"v":1`,
		"a later version":   `{"v":2,"tolerations":{"removed":[{"key":"x"}]}}`,
		"a bad digest":      `{"v":1,"tolerations":{"added":["AA"]}}`,
		"an ill-typed item": `{"v":1,"tolerations":{"removed":[{"tolerationSeconds":"x"}]}}`,
		"a repeated name":   `{"v":1,"tolerations":{"left":"AAAAAAAAAAAAAAAAAAAAAA","removed":[{"key":"a","k\u0065y":"b"}]}}`,
		"a null item":       `{"v":1,"tolerations":{"removed":[null]}}`,
		"too long":          `{"v":1,"tolerations":{"removed":[{"key":"` + strings.Repeat("x", 16<<10) + `"}]}}`,
	} {
		cases[name+" is absent"] = podCase{metadata: withRecord(record), untouched: true}
		cases[name+" switches nothing off"] = podCase{ruleset: rule, metadata: withRecord(record), want: placedByRule}
	}
	runPodCases(t, cases)
}

func TestAnnotationLimits(t *testing.T) {
	var tolerations []string
	for i := range 400 {
		tolerations = append(tolerations, fmt.Sprintf("{key: %s%d}", strings.Repeat("k", 50), i))
	}
	const want = `nodeSelector: {pool: pooler}, tolerations: [{key: pooler, EQUAL}]`
	runPodCases(t, map[string]podCase{
		"removals too large for the record are left out of it": {
			ruleset: poolerRule, spec: "tolerations: [" + strings.Join(tolerations, ",") + "]",
			want: want, notices: []string{"OverLimit: limited to 16384 bytes"},
		},
		"a pod near the API server's limit is placed without annotations": {
			ruleset: poolerRule, metadata: "annotations: {big: " + strings.Repeat("x", 255<<10) + "}",
			want: want, notices: []string{"OverLimit: no room"},
		},
		"escapes do not count towards that limit": {
			ruleset: poolerRule, metadata: `annotations: {big: "` + strings.Repeat("<", 100<<10) + `"}`,
			want: want, applied: "rule/poolers",
		},
	})
}

// Another webhook may keep a tenant's pods from those of other namespaces with such a term.
func TestOnlyARuleVouchesForATermAboutOtherNamespaces(t *testing.T) {
	const others = "{topologyKey: HOST, namespaceSelector: {}, mismatchLabelKeys: [tier]}"
	rule := func(match, placement string) string {
		return "rules: [{name: a, match: {" + match + "}, " + placement + "}]"
	}
	apart := func(term string) string { return "affinity: {podAntiAffinity: {REQUIRED: [" + term + "]}}" }
	for name, test := range map[string]struct {
		wrote, now string
		cluster    cluster
		stays      bool
	}{
		"no rule":                   {wrote: apart(others), stays: true},
		"a list of namespaces":      {wrote: apart("{topologyKey: HOST, namespaces: [lab], labelSelector: {}}"), stays: true},
		"a rule for its own pods":   {wrote: apart(others), now: rule("role: other", "topologyPolicy: onePerNode"), stays: true},
		"a rule that attracts":      {wrote: apart(others), now: rule("role: other", "affinity: {podAffinity: {REQUIRED: ["+others+"]}}"), stays: true},
		"another namespace's rule":  {wrote: apart(others), now: rule("namespaces: lab", apart(others)), stays: true},
		"its rule":                  {wrote: apart(others), now: rule("role: other", apart(others))},
		"its rule, when softened":   {wrote: apart(others), now: rule("role: other", apart(others)), cluster: boundTo(corev1.LabelHostname, "n1")},
		"a preset needs no voucher": {wrote: "topologyPolicy: [spreadAcrossZones, onePerNode]"},
	} {
		t.Run(name, func(t *testing.T) {
			_, written := admit(t, compile(t, rule("", test.wrote)), test.cluster, "", (&podCase{spec: claim}).pod(t))
			_, patched := admit(t, compile(t, test.now), test.cluster, "", written)
			want := decode[corev1.Pod](t, written).Spec.Affinity
			require.NotNil(t, want)
			if !test.stays {
				want = nil
			}
			assert.Equal(t, want, decode[corev1.Pod](t, patched).Spec.Affinity)
		})
	}
}
