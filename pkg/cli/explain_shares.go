package cli

import (
	"strconv"

	"github.com/berth-k8s/berth/pkg/assess"
)

func (p page) shares(r *assess.Explanation) {
	split := r.Split
	if split == nil {
		return
	}
	p.section("Shares, from " + split.Source)
	header := []string{"POOL", "MIN", "WEIGHT", "MAX"}
	if split.Replicas != nil {
		header = append(header, "REPLICAS")
	}
	number := func(n int32) string {
		if n == 0 {
			return "-"
		}
		return strconv.Itoa(int(n))
	}
	t := newTable(0, header...)
	for i, share := range split.Shares {
		cells := []string{share.Pool, number(share.Min), number(share.Weight), number(share.Max)}
		if share.Prefer {
			cells[0] += " (preferred)"
		}
		if split.Replicas != nil {
			cells = append(cells, strconv.Itoa(split.Replicas[i]))
		}
		t.add(nil, cells...)
	}
	p.table(1, t)
	p.line(1, nil, "%s", split.Verdict(r.Kind))
}
