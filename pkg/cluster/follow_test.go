package cluster

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestListsBackOffOnlyFromAServerThatAnswers(t *testing.T) {
	refused := fmt.Errorf("listing: %w", apierrors.NewInternalError(errors.New("conversion webhook failed")))
	for err, want := range map[error]time.Duration{
		refused:                          maxRefusedDelay,
		nil:                              maxRefusedDelay, // The watch ended at once with an error event.
		errors.New("connection refused"): reconnect.Cap,
	} {
		var delay time.Duration
		for range 12 {
			delay = retryDelay(delay, time.Millisecond, err)
		}
		assert.Equal(t, want, delay, err)
		assert.Equal(t, reconnect.Duration, retryDelay(delay, time.Minute, err), "after a watch that worked")
	}
}
