package webhook

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/balance"
	"github.com/berth-k8s/berth/pkg/cluster"
	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/ruleset"
	"github.com/berth-k8s/berth/pkg/webhook/admission"
	"github.com/berth-k8s/berth/pkg/webhook/metrics"
)

// backend supplies the handler with rules and facts, from a cluster or from a file.
type backend struct {
	config admission.Config
	// ready returns why the replica should get no reviews.
	ready func() error
	// workers must run for as long as reviews are taken.
	workers []func(context.Context)
}

func newBackend(ctx context.Context, o Options, observer *metrics.Metrics) (backend, error) {
	if o.Cluster == nil {
		return fileBackend(o.Rules, observer)
	}
	client, err := cluster.NewClient(o.Cluster)
	if err != nil {
		return backend{}, err
	}
	events := cluster.NewEvents(client, observer)
	facts := cluster.NewCache(client, o.Mode, observer)
	rules := cluster.NewRules(client, o.Mode.Namespace, observer, events)
	b := backend{
		config: admission.Config{
			Policy: func() *engine.Policy {
				if !facts.Ready() {
					return nil
				}
				return rules.Policy()
			},
			Facts: facts.Facts,
			CheckRuleset: func(ctx context.Context, cm *corev1.ConfigMap) ([]string, error) {
				return rules.Check(ctx, cm, facts.NodeList())
			},
			Observer: metricsAndEvents{observer, events},
		},
		ready: func() error {
			err := rules.Ready(o.MaxStaleness)
			if err == nil && !facts.Ready() {
				return errors.New("the caches are not loaded yet")
			}
			return err
		},
		workers: []func(context.Context){events.Run, facts.Run, rules.Run},
	}
	if o.Mode.Balance {
		err = b.addBalancer(ctx, observer, balance.Config{
			Cluster: o.Cluster, Client: client, Namespace: o.Mode.Namespace, Policy: b.config.Policy, Facts: facts.Facts, Events: events,
		})
	}
	return b, err
}

func fileBackend(rulesets []ruleset.Ruleset, observer *metrics.Metrics) (backend, error) {
	policy, err := engine.Compile(rulesets)
	if err != nil {
		return backend{}, err
	}
	observer.RulesChanged(policy.Rules())
	return backend{ready: func() error { return nil }, config: admission.Config{
		Policy:       func() *engine.Policy { return policy },
		Facts:        engine.Offline{},
		CheckRuleset: func(_ context.Context, cm *corev1.ConfigMap) ([]string, error) { return cluster.CheckAlone(cm) },
		Observer:     observer,
	}}, nil
}

type metricsAndEvents struct {
	*metrics.Metrics
	events *cluster.Events
}

func (o metricsAndEvents) Decided(decision *engine.Decision, dryRun bool) {
	o.Metrics.Decided(decision, dryRun)
	o.events.Decided(decision, dryRun)
}
