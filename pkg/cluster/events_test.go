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

func noticeOnPod(message string) *engine.Decision {
	pod := &kube.Object{Kind: kube.KindPod, Namespace: "shop"}
	return &engine.Decision{Object: pod, Owner: webRef, Notices: engine.Notices{{Reason: engine.BadSetting, Message: message}}}
}

func TestWhichDecisionsGiveEvents(t *testing.T) {
	for name, test := range map[string]struct {
		edit   func(*engine.Decision)
		dryRun bool
		want   int
	}{
		"a pod":      {edit: func(*engine.Decision) {}, want: 1},
		"a dry run":  {edit: func(*engine.Decision) {}, dryRun: true},
		"a workload": {edit: func(d *engine.Decision) { d.Object.Kind = kube.KindDeployment }},
		"no name":    {edit: func(d *engine.Decision) { d.Owner.Name = "" }},
	} {
		events, decision := NewEvents(nil, &recorder{}), noticeOnPod("typo")
		test.edit(decision)
		events.Decided(decision, test.dryRun)
		assert.Len(t, events.queue, test.want, name)
	}
}

func TestAFullQueueDropsAndCounts(t *testing.T) {
	observer := &recorder{}
	events := NewEvents(nil, observer)
	for i := range eventQueueLength + 3 {
		events.Decided(noticeOnPod(strconv.Itoa(i)), false)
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
		events.Decided(noticeOnPod("typo"), false)
	}
	events.Decided(noticeOnPod("another"), false)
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
