package assess

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// The reasons of the checks on shares.
const (
	GatedPods       engine.Reason = "GatedPods"
	BalanceNeeded   engine.Reason = "BalanceNeeded"
	PodsWithoutSlot engine.Reason = "PodsWithoutSlot"
)

// usualHandover is how long pods may wait for a new leader.
const usualHandover = 15 * time.Second

func checkGates(snapshot *simulate.Snapshot, now time.Time) []Check {
	const subject = "gated pods"
	var names []string
	severity := Warning
	for _, pod := range snapshot.InScope() {
		if pod.IsPending() && slices.Contains(pod.Waiting.Gates, engine.ShareGate) {
			names = append(names, pod.Object.Namespace+"/"+pod.Name)
			if !snapshot.Balances || now.Sub(time.Unix(pod.Created, 0)) > usualHandover {
				severity = Problem
			}
		}
	}
	switch {
	case names == nil && snapshot.Balances:
		return []Check{{Subject: subject, Message: "none"}}
	case names == nil:
		return nil
	case severity == Warning:
		return []Check{{subject, severity, GatedPods, "these are new, and wait for a slot: " + someOf(names), "look again in a minute"}}
	default:
		return []Check{{subject, severity, GatedPods,
			fmt.Sprintf("%s cannot run, being behind the gate %s: %s", several(len(names), "pod"), engine.ShareGate, someOf(names)), "berth release"}}
	}
}

// checkShares finds the workloads that shares are meant to split, and do not.
func checkShares(ctx context.Context, snapshot *simulate.Snapshot, policy *engine.Policy) (checks []Check, _ error) {
	const subject = "shares"
	if len(policy.Pools()) == 0 {
		return nil, nil
	}
	rules, unsplit := &decider{policy: policy, facts: snapshot.Facts}, map[string][]string{}
	seen := map[Workload]bool{}
	for _, pod := range snapshot.InScope() {
		made, err := rules.decideInSlot(ctx, pod, snapshot.Facts, nil)
		if err != nil && !errors.Is(err, kube.ErrMalformed) {
			return nil, err
		}
		// A Deployment needs the controller even while it has no pod.
		idle := !snapshot.Balances && made != nil && made.split != nil && len(made.split.Shares) > 1 && pod.Object.Kind == kube.KindDeployment && pod.Replicas == 0
		if (made.lacksSlot(pod) || idle) && !seen[made.workloadOf(pod)] {
			seen[made.workloadOf(pod)] = true
			unsplit[made.split.Source] = append(unsplit[made.split.Source], made.workloadOf(pod).String())
		}
	}
	for _, source := range slices.Sorted(maps.Keys(unsplit)) {
		check := Check{subject, Problem, BalanceNeeded,
			fmt.Sprintf("the shares of %s need serve --balance; without it, every pod of these takes the first: %s", source, someOf(unsplit[source])),
			"set the chart's balance.enabled, and then restart them"}
		if snapshot.Balances {
			check = Check{subject, Warning, PodsWithoutSlot,
				fmt.Sprintf("these have pods from before the shares of %s, or from a time with no leader: %s", source, someOf(unsplit[source])),
				"restart them, as with kubectl rollout restart"}
		}
		checks = append(checks, check)
	}
	return checks, nil
}
