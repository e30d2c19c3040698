package admission

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

const enforced = " [{name: tenants, enforce: true, nodeSelector: {pool: tenants}}]"

func entries(n int) string {
	var all strings.Builder
	for i := range n {
		fmt.Fprintf(&all, `"k%d":"",`, i)
	}
	return `{` + all.String() + `"a":""}`
}

func podWithValues(values string) string {
	return `{"spec":{"affinity":{"nodeAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":{"nodeSelectorTerms":[
		{"matchExpressions":[{"key":"pool","operator":"NotIn","values":[` + values + `]}]}]}}}}}`
}

func daemonSetOf(template string) string { return `{"spec":{"template":` + template + `}}` }

func updateOf(template, old string) []byte {
	return edited(reviewOf("apps/DaemonSet", daemonSetOf(template)), `"CREATE"`, `"UPDATE","oldObject":`+daemonSetOf(old))
}

// overLimit holds pods, which are also templates, that a review can carry.
func overLimit() map[string]string {
	return map[string]string{
		"labels":      `{"metadata":{"labels":` + entries(20_000) + `}}`,
		"tolerations": `{"spec":{"tolerations":[{}` + strings.Repeat(",{}", 20_000) + `]}}`,
		"values":      podWithValues(`""` + strings.Repeat(`,""`, 20_000)),
		"long label":  `{"metadata":{"labels":{"a":"` + strings.Repeat("x", rawjson.MaxText) + `"}}}`,
		"long value":  podWithValues(`"` + strings.Repeat("x", maxScheduling) + `"`),
	}
}

func TestNothingOutgrowsAnEnforcedRule(t *testing.T) {
	pods := overLimit()
	pods["body"] = `{"status":{"message":"` + strings.Repeat("x", maxBody) + `"}}`
	strict, _ := newHandler(t, enforced)
	lenient, _ := newHandler(t, strings.Replace(enforced, "enforce: true", "target: template", 1))
	for name, pod := range pods {
		t.Run(name, func(t *testing.T) {
			for _, body := range [][]byte{reviewOf("/Pod", pod), reviewOf("apps/DaemonSet", daemonSetOf(pod)), updateOf(pod, `{}`)} {
				response := responseOf(t, post(strict.Mutate, body))
				require.False(t, response.Allowed)
				assert.Contains(t, response.Result.Message, "too large to place")
			}
			assert.Equal(t, 4, post(lenient.Mutate, reviewOf("/Pod", pod)).Code/100, "with no enforced rule, failurePolicy decides")
		})
	}
}

func TestAnOutgrownDaemonSetCanBeUpdatedAndReplaced(t *testing.T) {
	h, _ := newHandler(t, enforced)
	for name, template := range overLimit() {
		t.Run(name, func(t *testing.T) {
			response := responseOf(t, post(h.Mutate, updateOf(template, template)))
			assert.True(t, response.Allowed)
			assert.Nil(t, response.Patch)
			assert.Contains(t, string(responseOf(t, post(h.Mutate, updateOf(`{"spec":{}}`, template))).Patch), "tenants")
		})
	}
}

func TestWhatPlacementIgnoresMayBeLarge(t *testing.T) {
	h, _ := newHandler(t, enforced)
	for name, pod := range map[string]string{
		"escapes":     `{"spec":{"containers":[{"args":["` + strings.Repeat(`\u003c`, 3<<20) + `"]}]}}`,
		"nesting":     `{"metadata":{"managedFields":[{"fieldsV1":` + strings.Repeat(`{"f:a":`, 9_999) + `{}` + strings.Repeat("}", 9_999) + `}]}}`,
		"annotations": `{"metadata":{"annotations":` + entries(30_000) + `}}`,
		// An object and its old self each have the whole allowance.
		"labels": `{"metadata":{"labels":` + entries(15_000) + `}}`,
	} {
		t.Run(name, func(t *testing.T) {
			changed := strings.Replace(strings.Replace(pod, `"spec":{`, `"spec":{"hostPID":true,`, 1), `"metadata":{`, `"metadata":{"name":"b",`, 1)
			for _, body := range [][]byte{reviewOf("/Pod", pod), updateOf(changed, pod)} {
				recorder := post(h.Mutate, body)
				require.Equal(t, http.StatusOK, recorder.Code)
				assert.Contains(t, string(responseOf(t, recorder).Patch), "tenants")
			}
		})
	}
}

func TestNoLimitLetsAnUncheckedRecordBeStored(t *testing.T) {
	h, _ := newHandler(t, " []")
	const (
		plain    = `{"spec":{}}`
		recorded = `{"metadata":{"annotations":{"berth.dev/record":"forged"}},"spec":{}}`
		owned    = `"ownerReferences":[{"kind":"Operator","name":"a","controller":true}],`
	)
	for kind, spec := range map[string]string{
		"apps/Deployment": `{"template":%s}`, "apps/StatefulSet": `{"template":%s}`, "batch/CronJob": `{"jobTemplate":{"spec":{"template":%s}}}`,
	} {
		outgrown := func(metadata, template string) string {
			return `{"metadata":{` + metadata + `"labels":` + entries(20_000) + `},"spec":` + fmt.Sprintf(spec, template) + `}`
		}
		update := func(object, old string) []byte {
			return edited(reviewOf(kind, object), `"CREATE"`, `"UPDATE","oldObject":`+old)
		}
		for name, c := range map[string]struct {
			body    []byte
			refused bool
		}{
			"created with a record":   {reviewOf(kind, outgrown("", recorded)), true},
			"given a record":          {update(outgrown("", recorded), outgrown("", plain)), true},
			"freed of its controller": {update(outgrown("", recorded), outgrown(owned, recorded)), true},
			"out of sight":            {reviewOf(kind, `{"a":"`+strings.Repeat("x", maxBody)+`"}`), true},
			"created with none":       {reviewOf(kind, outgrown("", plain)), false},
			"its finalizer removed":   {update(outgrown("", recorded), outgrown(`"finalizers":["a"],`, recorded)), false},
		} {
			t.Run(kind+" "+name, func(t *testing.T) {
				assert.Equal(t, c.refused, strings.Contains(post(h.Mutate, c.body).Body.String(), `"allowed":false`))
			})
		}
	}
}

func TestAPanicIsNoWayPastAnEnforcedRule(t *testing.T) {
	h, seen := newHandler(t, enforced)
	h.config.Facts = faultyFacts{fault: func() error { panic("a bug") }}
	response := responseOf(t, post(h.Mutate, reviewOf("/Pod", `{}`)))
	require.False(t, response.Allowed)
	assert.Equal(t, "the Pod cannot be placed: internal error", response.Result.Message)
	assert.EqualValues(t, 1, seen.reviews[Pod][Failed].Load())
}
