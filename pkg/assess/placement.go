package assess

import (
	"slices"

	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// placement is a set of scheduling fields. They stay JSON, since decoding them
// all costs more than deciding.
type placement struct {
	items scheduling.Items
	// fit is worked out by the first that needs it.
	fit *nodeFit
}

// onNodes returns the items that rule a node out by its labels or taints.
func (p *placement) onNodes() scheduling.Items {
	return slices.Concat(p.items.In(scheduling.NodeSelector), p.items.In(scheduling.Tolerations), p.items.In(scheduling.NodeRequired))
}

// decode cannot fail: each item came from a typed pod or rule, or from a record
// that was decoded when it was read.
func decode(items scheduling.Items) *scheduling.Typed {
	scheduling, _ := items.Decode()
	return &scheduling
}

// decoded remembers items in their own type, for the replicas that share them.
type decoded[T any] struct {
	known recent[*scheduling.Item, *T]
}

func (d *decoded[T]) of(item *scheduling.Item) *T {
	if d.known[item] == nil {
		value, _ := rawjson.Decode[T](item.JSON) // As in decode.
		d.known.put(item, &value)
	}
	return d.known[item]
}

// appendKey appends what is the same for items that are written the same.
func appendKey(b []byte, items scheduling.Items) []byte {
	for i := range items {
		if b = append(b, byte(items[i].List)); items[i].List == scheduling.NodeSelector {
			b = items[i].AppendCanonical(b)
		} else {
			b = append(b, items[i].JSON...)
		}
	}
	return b
}
