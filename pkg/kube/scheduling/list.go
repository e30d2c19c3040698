// Package scheduling holds a pod's four scheduling fields as lists of items,
// and says whether a pod with them fits a node.
//
// An item keeps the JSON that it was written as beside the members that Berth
// reads, so members newer than our types survive a patch.
package scheduling

// List is one of the collections that make up a pod's scheduling fields.
type List uint8

// The lists. NodeSelector is a map in the pod, and a list of pairs here.
// ListCount counts them.
const (
	NodeSelector List = iota
	Tolerations
	NodeRequired
	NodePreferred
	PodRequired
	PodPreferred
	AntiRequired
	AntiPreferred
	Spread
	ListCount
)

// listNames are stored in records, so they never change.
var listNames = [ListCount]string{
	"nodeSelector", "tolerations", "nodeAffinity.required", "nodeAffinity.preferred",
	"podAffinity.required", "podAffinity.preferred", "podAntiAffinity.required", "podAntiAffinity.preferred",
	"topologySpreadConstraints",
}

func (l List) String() string { return listNames[l] }

// ListNamed returns ListCount for a name that no list has.
func ListNamed(name string) (list List) {
	for list < ListCount && listNames[list] != name {
		list++
	}
	return list
}

// MarshalText writes the list's name.
func (l List) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// ConstrainsNodes reports whether the list rules nodes out by their labels.
func (l List) ConstrainsNodes() bool { return l == NodeSelector || l == NodeRequired }

// Weighted reports whether the list's items wrap a pod affinity term.
func (l List) Weighted() bool { return l == PodPreferred || l == AntiPreferred }

// Lists is a set of lists, with a bit for each.
type Lists uint16

// Has reports whether a list is in the set.
func (s Lists) Has(list List) bool { return s&(1<<list) != 0 }
