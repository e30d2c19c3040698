package admission

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheLightestGoesFirstAndRoomIsLeftForLighter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &budget{size: 80}
		require.NoError(t, b.take(t.Context(), 70, time.Second))
		admitted := make(chan int, 3)
		for _, weight := range []int{60, 50, 5} {
			go func() {
				if b.take(t.Context(), weight, time.Second) == nil {
					admitted <- weight
				}
			}()
			synctest.Wait()
		}
		assert.Equal(t, 5, <-admitted)
		b.give(70)
		assert.Equal(t, 50, <-admitted)
		b.give(50)
		assert.Equal(t, 60, <-admitted)
		assert.Equal(t, 65, b.used)
	})
}

func TestAWaiterThatGivesUpHoldsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := &budget{size: 80}
		require.NoError(t, b.take(t.Context(), 70, time.Second))
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		require.Error(t, b.take(gone, 20, time.Hour))
		require.Error(t, b.take(t.Context(), 20, time.Second))
		b.give(70)
		assert.Zero(t, b.used)
	})
}
