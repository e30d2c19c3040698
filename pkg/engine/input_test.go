package engine_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
)

func TestKeyIsSharedByReplicasAlone(t *testing.T) {
	facts := threeZones()
	facts.claims = map[string]engine.Claim{"data-db-0": boundIn("a"), "data-db-1": boundIn("a"), "data-db-2": boundIn("b")}
	replica := func(name, more string) podCase {
		return podCase{
			metadata: "name: " + name + ", labels: {tier: web, statefulset.kubernetes.io/pod-name: " + name + "}, " + ownedBy("apps/v1", "StatefulSet", "db"),
			spec:     "volumes: [{name: v, persistentVolumeClaim: {claimName: data-" + name + "}}], " + more,
		}
	}
	for name, c := range map[string]struct {
		rules string
		other podCase
		same  bool
	}{
		"another name, and another volume in the same zone": {other: replica("db-1", ""), same: true},
		"a rule names the label that differs": {
			rules: "rules: [{name: a, match: {selector: {matchLabels: {statefulset.kubernetes.io/pod-name: db-1}}}}]", other: replica("db-1", ""),
		},
		"a volume in another zone": {other: replica("db-2", "")},
		"no volume yet":            {other: replica("db-3", "")},
		"a selector":               {other: replica("db-0", "nodeSelector: {"+corev1.LabelArchStable+": arm64}")},
		"a node":                   {other: replica("db-0", "nodeName: a")},
		"an operating system":      {other: replica("db-0", "os: {name: windows}")},
		"a runtime":                {other: replica("db-0", "runtimeClassName: sandbox")},
		"a device":                 {other: replica("db-0", gpu)},
	} {
		policy := compile(t, c.rules)
		keyOf := func(pod podCase) engine.Key {
			key, err := policy.Key(t.Context(), &engine.Input{Facts: facts, Object: read(t, pod.pod(t))})
			require.NoError(t, err)
			return key
		}
		assert.Equal(t, c.same, keyOf(replica("db-0", "")) == keyOf(c.other), name)
	}
}
