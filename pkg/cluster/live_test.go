package cluster

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// These tests run on synctest's clock, on which a call takes one second.

func slowQuestion(answer func() *string) question[string] {
	return question[string]{resource: "things", subject: "a", wanted: anyRow[string], ask: func(ctx context.Context) (*string, error) {
		row := answer()
		if !sleep(ctx, time.Second) {
			return nil, ctx.Err()
		}
		return row, nil
	}}
}

func TestCallersShareAReadThatOutlivesTheFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := &recorder{}
		live := &liveReader{timeout: LiveTimeout, observer: calls}
		q := slowQuestion(func() *string { return new("row") })

		var callers sync.WaitGroup
		impatient, cancel := context.WithCancel(t.Context())
		callers.Go(func() {
			_, err := q.read(impatient, live)
			assert.ErrorIs(t, err, context.Canceled)
		})
		time.Sleep(time.Millisecond)
		for range 50 {
			callers.Go(func() {
				row, err := q.read(t.Context(), live)
				assert.NoError(t, err)
				assert.Equal(t, new("row"), row)
			})
		}
		synctest.Wait()
		cancel()
		callers.Wait()
		assert.Equal(t, map[string]int{"things found": 1}, calls.seen())
	})
}

func TestAReadThatBeganEarlierCannotSayAbsent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		live := &liveReader{timeout: LiveTimeout}
		made := time.Now().Add(100 * time.Millisecond)
		q := slowQuestion(func() *string {
			if time.Now().Before(made) {
				return nil
			}
			return new("row")
		})
		go func() {
			row, err := q.read(t.Context(), live)
			assert.NoError(t, err)
			assert.Nil(t, row)
		}()
		time.Sleep(200 * time.Millisecond)
		row, err := q.read(t.Context(), live)
		assert.NoError(t, err)
		assert.Equal(t, new("row"), row)
	})
}

func TestAReadPastItsDeadlineIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := &recorder{}
		_, err := slowQuestion(func() *string { return nil }).read(t.Context(), &liveReader{timeout: time.Second / 2, observer: calls})
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		synctest.Wait()
		assert.Equal(t, map[string]int{"things error": 1}, calls.seen())
	})
}
