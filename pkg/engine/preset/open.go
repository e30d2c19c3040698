package preset

import (
	"bytes"
	"slices"

	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// OpenItem is a spread constraint or a pod affinity term that has no
// labelSelector, and takes one for each pod.
type OpenItem struct {
	// item's JSON is what follows the selector; prefix, what comes before it.
	item   scheduling.Item
	prefix []byte
	// LabelKeys holds matchLabelKeys and mismatchLabelKeys. The API server
	// refuses a selector that uses one of them too.
	LabelKeys []string
}

// Repels reports whether the item keeps pods apart, rather than together.
func (o *OpenItem) Repels() bool {
	return o.item.List != scheduling.PodRequired && o.item.List != scheduling.PodPreferred
}

// List returns the list that the item belongs in.
func (o *OpenItem) List() scheduling.List { return o.item.List }

// With returns the item with a selector, given as canonical JSON. Only an item
// that has no LabelKeys can take matchLabelKeys.
func (o *OpenItem) With(selector []byte, matchLabelKeys []string) scheduling.Item {
	item := o.item
	item.Counting.NoPod = false
	item.JSON = slices.Concat(o.prefix, appendLabelKeys(selector, matchLabelKeys), o.item.JSON)
	return item
}

// SplitOpen divides canonical items into whole ones and open ones.
func SplitOpen(items scheduling.Items) (whole scheduling.Items, open []OpenItem, err error) {
	for _, item := range items {
		// In order of name, labelSelector is the first member of a term.
		start := len("{")
		if item.List.Weighted() {
			start = len(`{"podAffinityTerm":{`)
		}
		if item.List < scheduling.PodRequired || bytes.HasPrefix(item.JSON[start:], []byte(`"labelSelector":`)) {
			whole = append(whole, item)
			continue
		}
		o := OpenItem{item: item, prefix: slices.Concat(item.JSON[:start], []byte(`"labelSelector":`))}
		o.item.JSON = slices.Concat([]byte(","), item.JSON[start:])
		r := rawjson.Open(item.JSON)
		o.readLabelKeys(r)
		if err := r.Close(); err != nil {
			return nil, nil, err
		}
		open = append(open, o)
	}
	return whole, open, nil
}

func (o *OpenItem) readLabelKeys(r *rawjson.Reader) {
	for name := range r.Members() {
		switch string(name) {
		case "podAffinityTerm":
			o.readLabelKeys(r)
		case "matchLabelKeys", "mismatchLabelKeys":
			for range r.Elements() {
				o.LabelKeys = append(o.LabelKeys, r.Text())
			}
		}
	}
}
