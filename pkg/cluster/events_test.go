package cluster

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
)

func noticeOnPod(message string) (*engine.Request, *engine.Decision) {
	pod, _ := kube.ReadObject([]byte(`{"kind": "Pod", "metadata": {"namespace": "shop"}}`))
	return &engine.Request{Object: pod}, &engine.Decision{Owner: webRef, Notices: []engine.Notice{{Reason: "BadSetting", Message: message}}}
}

func TestWhichDecisionsGiveEvents(t *testing.T) {
	for name, test := range map[string]struct {
		edit func(*engine.Request, *engine.Decision)
		want int
	}{
		"a pod":      {func(*engine.Request, *engine.Decision) {}, 1},
		"a dry run":  {func(r *engine.Request, _ *engine.Decision) { r.DryRun = true }, 0},
		"a workload": {func(r *engine.Request, _ *engine.Decision) { r.Object.Kind = "Deployment" }, 0},
		"no name":    {func(_ *engine.Request, d *engine.Decision) { d.Owner.Name = "" }, 0},
	} {
		events := NewEvents(nil, &recorder{})
		request, decision := noticeOnPod("typo")
		test.edit(request, decision)
		events.Decided(request, decision)
		assert.Len(t, events.queue, test.want, name)
	}
}

func TestAFullQueueDropsAndCounts(t *testing.T) {
	observer := &recorder{}
	events := NewEvents(nil, observer)
	for i := range eventQueueLength + 3 {
		events.Decided(noticeOnPod(strconv.Itoa(i)))
	}
	assert.Equal(t, map[string]int{"dropped": 3}, observer.seen())
}

func TestRepeatsAreFewAndSilenceNothingElse(t *testing.T) {
	calls := &recorder{}
	events := NewEvents(clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		calls.add(r.Method + " " + strconv.FormatBool(strings.Contains(string(body), "another")))
		_, _ = io.WriteString(w, `{"apiVersion": "v1", "kind": "Event"}`)
	}), calls)
	for range 500 {
		events.Decided(noticeOnPod("typo"))
	}
	events.Decided(noticeOnPod("another"))
	go events.Run(t.Context())
	require.Eventually(t, func() bool { return calls.seen()["POST true"] == 1 }, patience, tick)
	assert.Equal(t, map[string]int{"POST false": 1, "PATCH false": repeatBurst - 1, "POST true": 1}, calls.seen())
}

func TestEventTextIsPlainAndBounded(t *testing.T) {
	events := NewEvents(nil, &recorder{})
	events.warn(corev1.ObjectReference{}, "Reason", "a\x1b[31m\nb\u202e"+strings.Repeat("é", 5000))
	message := (<-events.queue).message
	assert.True(t, strings.HasPrefix(message, "a [31m b é"), message)
	assert.LessOrEqual(t, len(message), maxEventMessage)
	assert.True(t, utf8.ValidString(message))
}
