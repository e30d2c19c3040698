package cluster

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// Rules keeps a policy compiled from the ruleset ConfigMaps in one namespace.
type Rules struct {
	client    *Client
	namespace string
	observer  Observer
	events    *Events

	policy   atomic.Pointer[engine.Policy]
	state    atomic.Pointer[ruleState]
	unstored signal
	// compiled is what policy was made from.
	compiled []*ruleset.Content
}

// NewRules returns rules that have no policy until they run.
func NewRules(client *Client, namespace string, observer Observer, events *Events) *Rules {
	r := &Rules{client: client, namespace: namespace, observer: observer, events: events, unstored: newSignal()}
	r.state.Store(&ruleState{})
	return r
}

// Policy returns the policy in force, or nil before the first is loaded.
func (r *Rules) Policy() *engine.Policy { return r.policy.Load() }

// Run works until ctx ends. It retries every failure, and logs to ctx's logger.
func (r *Rules) Run(ctx context.Context) {
	var storing sync.WaitGroup
	defer storing.Wait()
	storing.Go(func() { r.keepLastGood(ctx) })

	// Events are taken one by one: which content was valid last, and who held a
	// name first, depend on their order.
	log := logr.FromContextOrDiscard(ctx)
	configMaps := r.client.configMapTable()
	configMaps.onSettled = func() { r.update(log, slices.Collect(configMaps.all())) }
	configMaps.follow(ctx, r.namespace, r.observer)
}

func (c *Client) configMapTable() *table[corev1.ConfigMap] {
	return newTable(c.coreSource("configmaps"), slimConfigMap)
}

func (c *Client) listConfigMaps(ctx context.Context, namespace string) ([]*corev1.ConfigMap, error) {
	configMaps := c.configMapTable()
	_, err := configMaps.load(ctx, namespace)
	return slices.Collect(configMaps.all()), err
}

// ReadRules reads the rules in force, last good copies included. It writes nothing.
func (c *Client) ReadRules(ctx context.Context, namespace string) (ruleset.Set, error) {
	configMaps, err := c.listConfigMaps(ctx, namespace)
	if err != nil {
		return nil, err
	}
	return new(ruleState).next(configMaps).set, nil
}

func (r *Rules) update(log logr.Logger, configMaps []*corev1.ConfigMap) {
	before := r.state.Load()
	state := before.next(configMaps)
	r.state.Store(state)
	r.unstored.raise()

	if r.Policy() == nil || !slices.Equal(state.contents(), r.compiled) {
		r.compile(log, state)
	}
	valid := make(map[string]bool, len(state.entries))
	for _, e := range state.entries {
		valid[e.Name] = e.Err == nil
		if old := before.find(e.Name); e.Err != nil && (old == nil || old.Err == nil || old.Current != e.Current) {
			r.reportInvalid(log, e)
		}
	}
	r.observer.RulesetsChecked(valid)
}

func (r *Rules) compile(log logr.Logger, state *ruleState) {
	policy, err := engine.Compile(state.set.Rulesets())
	if err != nil {
		log.Error(err, "Cannot compile the rulesets together; the rules stay as they were")
		return
	}
	names := policy.Rules()
	r.observer.RulesChanged(names)
	r.policy.Store(policy)
	r.compiled = state.contents()
	log.Info("Rules in force", "rules", len(names), "configMaps", len(r.compiled))
}

func (r *Rules) reportInvalid(log logr.Logger, e *entry) {
	cm, outcome := e.configMap, "its last valid content stays in force"
	if e.InForce == nil {
		outcome = "none of it is in force"
	}
	log.Error(e.Err, "Invalid ruleset; "+outcome, "configMap", cm.Name)
	about := corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: cm.Namespace, Name: cm.Name, UID: cm.UID}
	r.events.warn(about, "InvalidRuleset", "Invalid ruleset; "+outcome+": "+strings.ReplaceAll(e.Err.Error(), "\n", " | "))
}

// Check returns why a ruleset ConfigMap would not come into force if written.
func (r *Rules) Check(ctx context.Context, cm *corev1.ConfigMap) error {
	if cm.Namespace != r.namespace {
		return CheckAlone(cm)
	}
	// The watch may not have delivered the write before this one, such as the
	// first half of moving a rule. If the list fails, the watch's view will do.
	ctx, cancel := context.WithTimeout(ctx, LiveTimeout)
	defer cancel()
	state := r.state.Load()
	if configMaps, err := r.client.listConfigMaps(ctx, r.namespace); err == nil {
		state = state.next(configMaps)
	}
	return state.check(cm)
}

// CheckAlone returns why a ruleset ConfigMap is invalid, whatever the others hold.
func CheckAlone(cm *corev1.ConfigMap) error { return parseContent(cm.Name, cm).Err }

func (s *ruleState) check(cm *corev1.ConfigMap) error {
	configMaps := []*corev1.ConfigMap{cm}
	for _, e := range s.entries {
		if e.Name != cm.Name {
			configMaps = append(configMaps, e.configMap)
		}
	}
	if e := s.next(configMaps).find(cm.Name); e != nil {
		return e.Err
	}
	return nil
}
