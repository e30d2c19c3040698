package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-k8s/berth/pkg/assess"
)

func TestATableFitsItsTerminal(t *testing.T) {
	for width, want := range map[int]string{
		0:  "NAME                        ROLE\nstatefulset/acid-orders-eu  db\\x1b\n",
		24: "NAME              ROLE\nstateful…ders-eu  db\\x1b\n",
		5:  "NAME      ROLE\nstat…-eu  db\\x1b\n",
	} {
		var out strings.Builder
		p, rows := newPage(&out), newTable(width, "NAME", "ROLE")
		rows.add(nil, "statefulset/acid-orders-eu", "db\x1b")
		p.table(0, rows)
		require.NoError(t, p.Flush())
		assert.Equal(t, want, out.String(), width)
	}
}

func TestASpareColumnGoesBeforeNamesAreCutShort(t *testing.T) {
	for width, want := range map[int]string{
		0:  "NAME                        SOURCES\nstatefulset/acid-orders-eu  rule/databases\n",
		41: "NAME                       SOURCES\nstatefulset/…id-orders-eu  rule/databases\n",
		31: "NAME\nstatefulset/acid-orders-eu\nFor SOURCES, widen the terminal\n  or pipe the output.\n",
	} {
		var out strings.Builder
		p, rows := newPage(&out), newTable(width, "NAME", "SOURCES")
		rows.spare = []string{"SOURCES"}
		rows.add(nil, "statefulset/acid-orders-eu", "rule/databases")
		p.table(0, rows)
		require.NoError(t, p.Flush())
		assert.Equal(t, want, out.String(), width)
	}
}

func TestZoneColumns(t *testing.T) {
	for zones, want := range map[string]string{
		"eu-west-1a eu-west-1b":       "a b",
		"us-central1-a us-central1-f": "a f",
		"eu-west-1a eu-west-2a":       "1a 2a",
		"dc1 dc10":                    "dc1 dc10",
		"north northeast":             "north northeast",
		"eu-west-1a":                  "eu-west-1a",
		"a b c d e f g":               "ZONES",
	} {
		assert.Equal(t, want, strings.Join(zoneColumns(strings.Fields(zones)).header(), " "))
	}
	occupied := []assess.Domain{{Name: "a", Pods: 2}, {Name: "c", Pods: 12}}
	assert.Equal(t, []string{"##", ".", "12"}, zoneColumns{"a", "b", "c"}.cells(occupied))
	assert.Equal(t, []string{"2"}, zoneColumns(strings.Fields("a b c d e f g")).cells(occupied))
}
