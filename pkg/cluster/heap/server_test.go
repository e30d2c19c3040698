package heap

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestGoMemoryLimit(t *testing.T) {
	for _, test := range []struct {
		container, explicit string
		want                int64
		wantErr             bool
	}{
		{container: "1000", want: 800},
		{container: "1000", explicit: "64MiB"},
		{},
		{container: "512Mi", wantErr: true},
		{container: "-1", wantErr: true},
	} {
		env := map[string]string{memoryLimitVariable: test.container, "GOMEMLIMIT": test.explicit}
		got, err := goMemoryLimit(func(name string) string { return env[name] })
		assert.Equal(t, test.want, got, "%+v", test)
		assert.Equal(t, test.wantErr, err != nil, "%+v", test)
	}
}

func TestGarbageDoesNotGrowWithTheHeap(t *testing.T) {
	for live, want := range map[uint64]int{0: 200, 10 << 20: 200, 64 << 20: 100, 128 << 20: 50, 1 << 30: 40} {
		assert.Equal(t, want, gcPercent(live), "%d MiB", live>>20)
	}
}
