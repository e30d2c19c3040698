package kube

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLabelsFindKeysInSmallAndLargeSets(t *testing.T) {
	for _, size := range []int{1, fewLabels, 10 * fewLabels} {
		set := map[string]string{}
		for i := range size {
			set[fmt.Sprint("key", i)] = fmt.Sprint(i)
		}
		labels := LabelsOf(set).With("key0", "new")
		set["key0"] = "new"
		assert.Len(t, labels, size)
		for key, value := range set {
			assert.Equal(t, value, labels.Get(key))
		}
		assert.False(t, labels.Without("key0").Has("key0"))
		assert.True(t, labels.Has("key0"))
	}
}
