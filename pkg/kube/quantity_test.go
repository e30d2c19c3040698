package kube

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnAbsurdQuantityIsNotWorkedOut(t *testing.T) {
	for text, want := range map[string]int64{
		"2": 2, "1e3": 1000, "1Ei": 1 << 60, "1e-99": 1, "many": 0,
		"1e-999999999": math.MaxInt64, "1.00000000000000000001E999999999": math.MaxInt64, strings.Repeat("9", 1<<20): math.MaxInt64,
	} {
		pod, err := ReadObject([]byte(`{"spec":{"containers":[{"resources":{"limits":{"example.com/gpu":"` + text + `"}}}]}}`))
		require.NoError(t, err)
		needs, err := pod.Spec.Needs()
		require.NoError(t, err)
		assert.Equal(t, want, needs.Resources.Of("example.com/gpu"), "%.40s", text)
	}
}
