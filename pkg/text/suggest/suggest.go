// Package suggest finds the word that a person most likely meant.
package suggest

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// maxLength bounds the quadratic comparison, since a word may be a tenant's.
const maxLength = 128

// Closest returns the choice nearest to word, ignoring case, if one is near
// enough to be a slip of the hand.
func Closest[T ~string](word string, choices []T) (T, bool) {
	var best T
	if len(word) > maxLength {
		return best, false
	}
	word = strings.ToLower(word)
	limit, found := max(utf8.RuneCountInString(word)/3, 1), false
	for _, choice := range choices {
		if len(choice) > 2*maxLength {
			continue
		}
		if distance := Slips(word, string(choice)); distance <= limit {
			best, limit, found = choice, distance-1, true
		}
	}
	return best, found
}

// Slips is the edit distance, ignoring case, with two swapped letters counted as one slip.
func Slips(a, b string) int {
	a, b = strings.ToLower(a), strings.ToLower(b)
	distance := levenshtein.ComputeDistance(a, b)
	if distance == 2 && slices.Equal(slices.Sorted(slices.Values([]byte(a))), slices.Sorted(slices.Values([]byte(b)))) {
		return 1
	}
	return distance
}
