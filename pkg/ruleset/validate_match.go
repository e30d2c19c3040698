package ruleset

import (
	"reflect"
	"strings"
	"unicode"

	"github.com/berth-k8s/berth/pkg/text/document"
)

// specConditions checks the part of a match that tests the pod's spec.
func (v *validator) specConditions(match *Match, at *path) {
	v.eachOf(match.Requests, at.field("requests"), v.resourcePattern)
	v.eachOf(match.Images, at.field("images"), v.imagePattern)
	v.eachOf(match.SelectsOn, at.field("selectsOn"), v.labelPattern)
}

func (v *validator) exceptions(exceptions OneOrMore[Match], at *path) {
	const blank = "is blank, so it would except every pod; give a condition, or remove it"
	if exceptions != nil && len(exceptions) == 0 {
		v.invalid(at, blank)
	}
	for i := range exceptions {
		switch exception, at := &exceptions[i], at.oneOf(i, len(exceptions)); {
		case exception.Except != nil:
			v.invalid(at.field("except"), "cannot stand inside except; write a second rule for those pods")
		case exception.isBlank() && !v.hasUnreadBelow(at):
			v.invalid(at, blank)
		default:
			v.match(exception, at)
		}
	}
}

func (m Match) isBlank() bool {
	if isEmptySelector(m.Selector) && isEmptySelector(m.NamespaceSelector) {
		m.Selector, m.NamespaceSelector = nil, nil
	}
	return reflect.ValueOf(m).IsZero()
}

// hasUnreadBelow reports whether a field of an object has had its own error.
func (v *validator) hasUnreadBelow(at *path) bool {
	if !v.hasRoom() {
		return false
	}
	prefix := at.String() + "."
	for field := range v.unread {
		if strings.HasPrefix(field, prefix) {
			return true
		}
	}
	return false
}

func (v *validator) resourcePattern(pattern string, at *path) {
	if v.starOnlyAtEnd(pattern, at) && !fitsPattern(pattern, isLabelKey) {
		v.invalid(at, "%s is not a resource's name; %s", document.Quote(pattern), fixForList(pattern, "give one such as nvidia.com/gpu, with no amount"))
	}
}

func (v *validator) imagePattern(pattern string, at *path) {
	if pattern == "" || strings.ContainsFunc(pattern, func(c rune) bool { return c == ',' || unicode.IsSpace(c) || !unicode.IsPrint(c) }) {
		v.invalid(at, "%s is not an image; %s", document.Quote(pattern), fixForList(pattern, `write it as in a container, with "*" for any part`))
	}
}

func (v *validator) labelPattern(pattern string, at *path) {
	isKeyOrPair := func(text string) bool {
		key, value, _ := strings.Cut(text, "=")
		return isLabelKey(key) && isLabelValue(value)
	}
	if v.starOnlyAtEnd(pattern, at) && !fitsPattern(pattern, isKeyOrPair) {
		v.invalid(at, "%s is not a node label; %s", document.Quote(pattern), fixForList(pattern, "write KEY or KEY=VALUE"))
	}
}

func (v *validator) starOnlyAtEnd(pattern string, at *path) bool {
	inside := strings.Contains(strings.TrimSuffix(pattern, "*"), "*")
	if inside {
		v.invalid(at, `%s may have "*" only at its end; list the alternatives`, document.Quote(pattern))
	}
	return !inside
}

// fitsPattern reports whether some valid text matches a pattern with an optional trailing "*".
func fitsPattern(pattern string, valid func(string) bool) bool {
	prefix, wild := strings.CutSuffix(pattern, "*")
	return valid(prefix) || wild && (valid(prefix+"a") || valid(prefix+"a/a"))
}
