package record

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

func FuzzParse(f *testing.F) {
	f.Add(`{"v":1,"group":"g","nodeSelector":{"added":["oo0oYVaII-8_s9oC6BS3QQ"],"removed":[{"a":"b"}]}}`)
	f.Add(`{"v":1,"tolerations":{"left":"AAAAAAAAAAAAAAAAAAAAAA","removed":[{"key":"db","tolerationSeconds":3}]}}`)
	f.Add(`{"v":1,"nodeAffinity.required":{"left":"AAAAAAAAAAAAAAAAAAAAAA","removed":[{"matchFields":[{"key":"k","values":["v"]}]}]}}`)
	f.Add(`{"v":1,"podAffinity.preferred":{"left":"AAAAAAAAAAAAAAAAAAAAAA","removed":[{"weight":1,"podAffinityTerm":{"topologyKey":"k"}}]}}`)
	fields, err := scheduling.Read(nil, &kube.Spec{Present: true, NodeSelector: []byte(`{"pool":"pooler"}`), Tolerations: []byte(`[{"key":"k"}]`)})
	require.NoError(f, err)

	f.Fuzz(func(t *testing.T, text string) {
		undone := Parse(text).Undo(fields.Items, nil)
		_, err := undone.Decode()
		require.NoError(t, err, "the API server could not decode the pod")

		var patch rawjson.Patch
		change := scheduling.Diff(fields.Items, undone)
		fields.Patch(&patch, "", &change)
		if ops := patch.Bytes(); ops != nil {
			require.True(t, json.Valid(ops), "%s", ops)
		}
	})
}
