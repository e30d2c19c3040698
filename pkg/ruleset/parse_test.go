package ruleset

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const header = "apiVersion: berth.dev/v1\nkind: Ruleset\n"

func BenchmarkParse10000Rules(b *testing.B) {
	var text strings.Builder
	text.WriteString(header + "rules:\n")
	for i := range 10_000 {
		fmt.Fprintf(&text, `  - name: rule-%[1]d
    priority: 10
    match: {application: postgres, role: database, instance: db-%[1]d}
    nodeSelector: {pool: db, kubernetes.io/arch: arm64}
    tolerations: [{key: dedicated, value: db, effect: NoSchedule}]
    topologyPolicy: spreadAcrossZones
`, i)
	}
	data := []byte(text.String())
	b.SetBytes(int64(len(data)))
	b.ReportAllocs()
	for b.Loop() {
		rulesets, err := Parse("rules.yaml", data)
		require.NoError(b, err)
		require.Len(b, rulesets[0].Rules, 10_000)
	}
}
