package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

const (
	// rulesWatchTerm is how often the watch of the rules is renewed. Each answer
	// shows that the API server is in reach, even when nothing changes.
	rulesWatchTerm = 4 * time.Second
	// maxBacklog is how many changes may wait before the watch does.
	maxBacklog = 4096
	// maxRest bounds the pause in which changes gather, so that a burst of them
	// is compiled a few times rather than once each.
	maxRest = 250 * time.Millisecond
)

// Rules keeps a policy compiled from the ruleset ConfigMaps in one namespace.
type Rules struct {
	client     *Client
	namespace  string
	observer   Observer
	events     *Events
	configMaps *table[corev1.ConfigMap]

	policy   atomic.Pointer[engine.Policy]
	state    atomic.Pointer[ruleState]
	unstored signal
	// compiled is what policy was made from.
	compiled []*ruleset.Content
}

// NewRules returns rules that have no policy until they run.
func NewRules(client *Client, namespace string, observer Observer, events *Events) *Rules {
	r := &Rules{client: client, namespace: namespace, observer: observer, events: events, configMaps: client.configMapTable(), unstored: newSignal()}
	r.configMaps.watchTerm = rulesWatchTerm
	r.state.Store(&ruleState{})
	return r
}

// Policy returns the policy in force, or nil before the first is loaded.
func (r *Rules) Policy() *engine.Policy { return r.policy.Load() }

// Ready returns why the replica cannot vouch for its rules. A maxStaleness of 0
// lets it serve the last that it saw for any length of time.
func (r *Rules) Ready(maxStaleness time.Duration) error {
	switch silence := r.configMaps.silence(); {
	case r.Policy() == nil && r.state.Load().isAllInvalid():
		return errors.New("every ruleset is invalid, and none has a last good copy")
	case r.Policy() == nil:
		return errors.New("the rules are not loaded yet")
	case maxStaleness > 0 && silence > max(maxStaleness, rulesWatchTerm+watchGrace):
		return fmt.Errorf("the rules may be stale: no answer from the API server for %s, and --max-staleness is %s", silence.Round(time.Second), maxStaleness)
	default:
		return nil
	}
}

func (s *ruleState) isAllInvalid() bool { return len(s.entries) > 0 && len(s.contents()) == 0 }

// Run works until ctx ends. It retries every failure, and logs to ctx's logger.
func (r *Rules) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { r.keepLastGood(ctx) })
	running.Go(func() { r.reportSilence(ctx) })
	changes := make(chan change, maxBacklog)
	running.Go(func() { r.link(ctx, changes) })

	pending := change{}
	r.configMaps.onRow = func(before, after *corev1.ConfigMap) { pending[cmp.Or(after, before).Name] = after }
	r.configMaps.onSettled = func() {
		select {
		case changes <- pending:
			pending = change{}
		case <-ctx.Done():
		}
	}
	r.configMaps.follow(ctx, r.namespace, r.observer)
}

// reportSilence notices a connection that has gone dead without failing.
func (r *Rules) reportSilence(ctx context.Context) {
	failures := failureLog{log: logr.FromContextOrDiscard(ctx)}
	for sleep(ctx, time.Second) {
		if silence := r.configMaps.silence(); silence > rulesWatchTerm+watchGrace {
			r.observer.WatchFailed(r.configMaps.source.resource)
			failures.report(fmt.Errorf("no answer for %s", silence.Round(time.Second)), "Cut off from the API server; the rules may be stale")
		}
	}
}

// link puts changes in force, all that are waiting at a time, until ctx ends.
func (r *Rules) link(ctx context.Context, changes <-chan change) {
	for {
		select {
		case <-ctx.Done():
			return
		case first := <-changes:
			start, waiting := time.Now(), []change{first}
			for range len(changes) {
				waiting = append(waiting, <-changes)
			}
			r.update(logr.FromContextOrDiscard(ctx), waiting)
			sleep(ctx, min(4*time.Since(start), maxRest))
		}
	}
}

func (c *Client) configMapTable() *table[corev1.ConfigMap] {
	return newTable(c.coreSource("configmaps"), slimConfigMap)
}

func (c *Client) listConfigMaps(ctx context.Context, namespace string) (map[string]*corev1.ConfigMap, error) {
	configMaps, byName := c.configMapTable(), map[string]*corev1.ConfigMap{}
	configMaps.onRow = func(_, cm *corev1.ConfigMap) { byName[cm.Name] = cm }
	_, err := configMaps.load(ctx, namespace)
	return byName, err
}

// ReadRules reads the rules in force, last good copies included. It writes nothing.
func (c *Client) ReadRules(ctx context.Context, namespace string) (ruleset.Set, error) {
	configMaps, err := c.listConfigMaps(ctx, namespace)
	if err != nil {
		return nil, err
	}
	return new(ruleState).next(configMaps).set, nil
}

func (r *Rules) update(log logr.Logger, changes []change) {
	before := r.state.Load()
	state := before.after(changes...)
	r.state.Store(state)
	r.unstored.raise()

	switch starting := r.Policy() == nil; {
	case starting && state.isAllInvalid():
		// To serve now would admit every pod unplaced.
		if !before.isAllInvalid() {
			log.Error(r.Ready(0), "Not ready until a ruleset is mended or deleted")
		}
	case starting || !slices.Equal(state.contents(), r.compiled):
		r.compile(log, state)
	}
	valid := make(map[string]bool, len(state.entries))
	for _, e := range state.entries {
		valid[e.Name] = e.Err == nil
		if old := before.find(e.Name); e.Err != nil && (old == nil || old.Err == nil || old.Current != e.Current) {
			r.reportInvalid(log, e)
		}
	}
	r.reportGone(log, before, state, valid)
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
