package webhook

import (
	"context"

	"github.com/berth-k8s/berth/pkg/balance"
	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/webhook/metrics"
)

// addBalancer lets the replica gate pods while some replica leads, until ctx ends:
// one that is stopping may be the last, and then nobody would release them.
func (b *backend) addBalancer(ctx context.Context, observer *metrics.Metrics, config balance.Config) error {
	config.Observer = observer.NewBalance()
	balancer, err := balance.New(config)
	if err != nil {
		return err
	}
	observer.WatchBalance(balancer.Status)
	b.config.Balancing = func() engine.Balancing {
		if ctx.Err() != nil {
			return engine.Leaderless
		}
		return balancer.Balancing()
	}
	b.workers = append(b.workers, balancer.Run)
	return nil
}
