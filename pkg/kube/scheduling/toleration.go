package scheduling

import (
	"cmp"
	"math"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// Forever is the Seconds of a toleration that gives none.
const Forever = math.MaxInt64

// Toleration is a corev1.Toleration with its defaults filled in.
type Toleration struct {
	Key, Value string
	Operator   corev1.TolerationOperator
	Effect     corev1.TaintEffect
	Seconds    int64
}

func (t *Toleration) read(r *rawjson.Reader) {
	t.Seconds = Forever
	for name := range r.Members() {
		switch string(name) {
		case "key":
			t.Key = r.Text()
		case "value":
			t.Value = r.Text()
		case "operator":
			t.Operator = corev1.TolerationOperator(r.Text())
		case "effect":
			t.Effect = corev1.TaintEffect(r.Text())
		case "tolerationSeconds":
			if number := r.Raw('0'); number != nil {
				// The API server refuses a pod with anything but an integer here.
				t.Seconds, _ = strconv.ParseInt(string(number), 10, 64)
			}
		}
	}
	t.Operator = cmp.Or(t.Operator, corev1.TolerationOpEqual)
}

// Tolerates reports whether the toleration matches a taint.
func (t *Toleration) Tolerates(taint *corev1.Taint) bool {
	if t.Key != "" && t.Key != taint.Key || t.Effect != "" && t.Effect != taint.Effect {
		return false
	}
	switch t.Operator {
	case corev1.TolerationOpExists:
		return true
	case corev1.TolerationOpGt:
		return compareDecimals(taint.Value, t.Value) > 0
	case corev1.TolerationOpLt:
		return compareDecimals(taint.Value, t.Value) < 0
	default:
		return t.Operator == corev1.TolerationOpEqual && t.Value == taint.Value
	}
}

// Covers reports whether another toleration adds nothing to this one, as
// PodTolerationRestriction sees it.
func (t *Toleration) Covers(other *Toleration) bool {
	exists := t.Operator == corev1.TolerationOpExists
	return (t.Key == other.Key || t.Key == "" && exists) &&
		(t.Effect == other.Effect || t.Effect == "") &&
		(t.Effect != corev1.TaintEffectNoExecute || t.Seconds >= other.Seconds) &&
		(exists || t.Operator == other.Operator && t.Value == other.Value)
}

// compareDecimals returns 0 unless both are integers, written as Go would.
func compareDecimals(a, b string) int {
	x, errX := strconv.ParseInt(a, 10, 64)
	y, errY := strconv.ParseInt(b, 10, 64)
	if errX != nil || errY != nil || len(content.IsDecimalInteger(a))+len(content.IsDecimalInteger(b)) > 0 {
		return 0
	}
	return cmp.Compare(x, y)
}

// DelaysEviction reports whether the toleration says how long a pod stays on a
// node that is not ready, or unreachable.
func (t *Toleration) DelaysEviction() bool {
	return (t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable) && t.Value == "" && t.Effect == corev1.TaintEffectNoExecute
}
