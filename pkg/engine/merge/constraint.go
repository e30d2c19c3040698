package merge

import (
	"cmp"
	"slices"

	"github.com/berth-k8s/berth/pkg/kube"
)

// constraint is a node selector together with required node affinity.
type constraint struct {
	selector []kube.Label
	// terms is nil if there is no affinity.
	terms []*term
}

// noAffinity stands in for nil terms where a loop needs one term to try.
var noAffinity = []*term{{}}

func (c *constraint) none() bool {
	return len(c.selector) == 0 && c.terms == nil
}

// pin returns the value that the selector gives a key.
func (c *constraint) pin(key nodeKey) (string, bool) {
	for _, pair := range c.selector {
		if !key.field && pair.Key == key.name {
			return pair.Value, true
		}
	}
	return "", false
}

func (c *constraint) mentions(key nodeKey) bool {
	_, pinned := c.pin(key)
	return pinned || slices.ContainsFunc(c.terms, func(t *term) bool { return t.mentions(key) })
}

// options returns the terms that some node could match along with the selector.
func (c *constraint) options(keys []nodeKey, options []*term) []*term {
	if c.terms == nil {
		return noAffinity
	}
next:
	for _, t := range c.terms {
		for _, key := range keys {
			if !agree(key, option{c, t}, option{c, noAffinity[0]}) {
				continue next
			}
		}
		if !t.empty() {
			options = append(options, t)
		}
	}
	return options
}

// option is one way to meet a constraint.
type option struct {
	constraint *constraint
	term       *term
}

// agree reports whether one node could give a key a value that suits both.
func agree(key nodeKey, a, b option) bool {
	value, pinned := a.constraint.pin(key)
	if other, found := b.constraint.pin(key); found {
		if pinned && other != value {
			return false
		}
		value, pinned = other, true
	}
	if pinned {
		return a.term.accepts(key, value, true) && b.term.accepts(key, value, true)
	}
	return satisfiable(key, a.term, b.term)
}

// conflictingKeys returns the fewest keys on which weak must give up for some
// node to meet both constraints. It returns nil if none need to, and also if
// either side fails on its own, since then the other is not to blame.
func conflictingKeys(strong, weak *constraint, keys []nodeKey) []nodeKey {
	if !slices.ContainsFunc(keys, func(key nodeKey) bool { return strong.mentions(key) && weak.mentions(key) }) {
		return nil
	}
	var fewest []nodeKey
	weakOptions := weak.options(keys, make([]*term, 0, 4))
	for _, s := range strong.options(keys, make([]*term, 0, 4)) {
		for _, w := range weakOptions {
			var conflicting []nodeKey
			for _, key := range keys {
				if !agree(key, option{strong, s}, option{weak, w}) {
					conflicting = append(conflicting, key)
				}
			}
			if conflicting == nil {
				return nil
			}
			// A tie goes by name, so that the order of terms does not matter.
			if fewest == nil || cmp.Or(len(conflicting)-len(fewest), slices.CompareFunc(conflicting, fewest, nodeKey.compare)) < 0 {
				fewest = conflicting
			}
		}
	}
	return fewest
}
