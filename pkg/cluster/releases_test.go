package cluster

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/berth-k8s/berth/pkg/engine"
)

const password = "hunter2"

func releaseOf(t *testing.T, name, application, values string) *unstructured.Unstructured {
	var release unstructured.Unstructured
	require.NoError(t, release.UnmarshalJSON(fmt.Appendf(nil,
		`{"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": {"namespace": "shop", "name": %q}, "spec": {"values": %s}}`, name, values)))
	release.SetLabels(map[string]string{lineageGroupLabel: lineage.Group, lineageKindLabel: lineage.Kind, lineageNameLabel: application})
	return &release
}

func TestReleaseValuesBecomeSettings(t *testing.T) {
	const policy, selector = engine.TopologyPolicyKey, engine.NodeSelectorKey
	for values, want := range map[string]map[string]string{
		`{"topologyPolicy": "singleZone", "nodeSelector": {"pool": "db", "disk": "ssd"}}`: {policy: "singleZone", selector: "disk=ssd,pool=db"},

		`{"topologyPolicy": ["singleZone", "onePerNode"]}`:           {policy: "singleZone,onePerNode"},
		`{"nodeSelector": "pool=db"}`:                                {selector: "pool=db"},
		`{"nodeSelector": {"ssd": true, "rack": 7, "off": null}}`:    {selector: "rack=7,ssd=true"},
		`{"nodeSelector": {"a": "b,c=d"}}`:                           {selector: `a="b,c=d"`},
		`{"nodeSelector": {"a": {"password": "hunter2"}}}`:           {selector: "a=<not text>"},
		`{"topologyPolicy": true}`:                                   {policy: "<not text>"},
		`{"topologyPolicy": "", "nodeSelector": {}, "replicas": 3 }`: nil,
		`"text"`: nil,
		`null`:   nil,
	} {
		assert.Equal(t, engine.SettingsOf(want), slimRelease(releaseOf(t, "postgres-db", "db", values)).Values, values)
	}
}

func TestAReleaseKeepsOnlyOurKeys(t *testing.T) {
	release := releaseOf(t, "postgres-db", "db", `{"users": {"admin": {"password": "hunter2"}}}`)
	release.SetAnnotations(map[string]string{
		"apps.cozystack.io-berth.dev/profile":              "spot",
		"apps.cozystack.io-note":                           password,
		"berth.dev/group":                                  "not the application's",
		"kubectl.kubernetes.io/last-applied-configuration": password,
	})
	assert.Equal(t, &releaseRow{
		Release: engine.Release{Annotations: engine.SettingsOf(spot)},
		lineage: lineageKey{"shop", lineage},
		name:    "postgres-db",
	}, slimRelease(release))
}

func TestTheOldestReleaseOfALineageCounts(t *testing.T) {
	releases := clientOf(t, http.NotFound).newReleaseTable("v2")
	put := func(name, application string, age time.Duration) {
		release := releaseOf(t, name, application, `{}`)
		release.SetCreationTimestamp(metav1.NewTime(time.Now().Add(-age)))
		require.NoError(t, releases.put(release))
	}
	found := func() string {
		row, err := releases.findByLineage(t.Context(), nil, lineageKey{"shop", lineage})
		require.NoError(t, err)
		if row == nil {
			return ""
		}
		return row.name
	}
	put("addon", "db", time.Minute)
	put("main", "db", time.Hour)
	put("main", "db", time.Hour)
	assert.Equal(t, "main", found())
	put("main", "relabelled", time.Hour)
	assert.Equal(t, "addon", found())
	releases.remove(key{"shop", "addon"})
	assert.Empty(t, found())
}

func TestErrorsAboutReleasesQuoteNothing(t *testing.T) {
	const (
		noKind     = `{"spec": {"values": {"password": "hunter2"}}}`
		conversion = `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 410, "reason": "Expired", "message": "cannot convert hunter2"}`
	)
	answering := func(status int, body string) resourceReader {
		return clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		}).releaseSource("v2")
	}
	for body, status := range map[string]int{noKind: http.StatusOK, conversion: http.StatusGone} {
		_, err := answering(status, body).list(t.Context(), "", metav1.ListOptions{})
		require.Error(t, err)
		assert.NotContains(t, fmt.Sprintf("%+v", err), password)
	}
	for object, eventType := range map[string]string{noKind: "ADDED", conversion: "ERROR"} {
		events, err := answering(http.StatusOK, fmt.Sprintf(`{"type": %q, "object": %s}`, eventType, object)).watch(t.Context(), "", metav1.ListOptions{})
		require.NoError(t, err)
		event := <-events.ResultChan()
		events.Stop()
		require.Equal(t, watch.Error, event.Type)
		assert.NotContains(t, fmt.Sprintf("%+v", event.Object), password)
		assert.Equal(t, object == conversion, apierrors.IsResourceExpired(apierrors.FromObject(event.Object)), "the reason is kept")
	}
}
