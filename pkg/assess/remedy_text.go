package assess

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/berth-k8s/berth/pkg/simulate"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
	"github.com/berth-k8s/berth/pkg/text/shell"
)

// Lines returns the remedy as sentences. A command ends its line, so that it can be copied.
func (r Remedy) Lines() []string {
	switch w := r.Workload; r.Action {
	case Evict, Rebalance:
		lines := []string{"berth rebalance --execute -n " + shell.Quote(w.Namespace)}
		if r.Capacity == simulate.Elastic {
			lines[0] += " --capacity=elastic"
		}
		if r.Action == Evict {
			lines = append([]string{"evict its pods one at a time, each once its peers are ready, starting with " + r.Pod + ":", r.eviction()}, r.cautions()...)
		}
		if r.Primary != "" {
			lines = append(lines, r.operatorsWay(fmt.Sprintf("Leave %s for last: it is the primary, so do not evict it.", r.Primary))...)
		}
		return lines
	case Recreate:
		return append([]string{"evict pod " + r.Pod + ", and create it again from its manifest, since no controller will:", r.eviction()}, r.cautions()...)
	case Restart:
		lines := []string{"kubectl rollout restart -n " + shell.Quote(w.Namespace) + " " + shell.Quote(strings.ToLower(w.Kind)+"/"+w.Name)}
		if r.Pod == "" && r.Budgets != nil {
			lines = append(lines, "A rollout does not heed disruption budget "+r.Budgets[0].Name+", so check its maxUnavailable first.")
		}
		if r.Trespass != nil {
			lines = append(lines, "It then leaves the closed nodes. To keep it there, "+r.admit()+" instead.")
		}
		return append(lines, r.losses()...)
	case SwitchOver:
		return r.operatorsWay(r.Primary + " is the primary, so do not evict it; move it after any of its replicas that must move.")
	case AskOperator:
		return r.operatorsWay("no label tells which pod is the primary, so evict none until the database has told you.")
	case ReplaceField:
		return []string{
			fmt.Sprintf("a restart will not help; add \"replace: [%s]\" to %s, or stop it from applying to these pods", r.Overruled.By, r.Overruled.Source),
			"That takes the field from every pod that it applies to, so try it with berth plan first.",
		}
	case Rebuild:
		lines := []string{fmt.Sprintf("a restart will not help, since its volume ties %s to where it is; rebuild that replica on a new volume, as its operator documents", r.Pod)}
		if r.Primary != "" {
			lines = append(lines, r.operatorsWay(r.Primary+" is the primary, so leave it until another has taken over.")...)
		}
		return lines
	default:
		return []string{r.sentence()}
	}
}

// sentence is for the actions that come with no command.
func (r Remedy) sentence() string {
	switch r.Action {
	case Migrate:
		return "stop and start the virtual machine, or migrate it; evicting " + r.Pod + " could shut it down"
	case AdmitOrMove:
		return r.admitOrMove()
	case AwaitNextRun:
		return "none is needed for later runs, whose pods get today's rules"
	case MendFirst:
		who := "they"
		if r.Stranded < r.Pods {
			who = fmt.Sprintf("%d of %d", r.Stranded, r.Pods)
		}
		return "do not replace its pods yet, since " + who + " would then fit no node; mend the rules or the nodes first (berth rebalance names the obstacle, and moves nothing without --execute)"
	case HoldBack:
		return "do not evict " + r.Pod + ": " + r.Hold.String()
	case MendBerth:
		return "do not replace its pods yet, since Berth would not place the new ones; mend the webhook first"
	case AddNode:
		return "a restart will not help; add a node that passes all its constraints, or change the rule and audit again"
	case Untie:
		return fmt.Sprintf("a restart will not help, and nor would replace; change %s, or stop %s from applying to these pods", r.Overruled.Tie, r.Overruled.Source)
	default:
		return "Berth cannot place it either; make it smaller, or mend what the message names"
	}
}

// eviction is the one way to replace a pod that heeds disruption budgets. kubectl has no command of its own for it.
func (r Remedy) eviction() string {
	body := fmt.Sprintf(`{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":%s}}`, rawjson.AppendString(nil, r.Pod))
	path := "/api/v1/namespaces/" + url.PathEscape(r.Workload.Namespace) + "/pods/" + url.PathEscape(r.Pod) + "/eviction"
	return "echo " + shell.Quote(body) + " | kubectl create -f - --raw " + shell.Quote(path)
}

func (r Remedy) cautions() (lines []string) {
	switch {
	case len(r.Budgets) > 1:
		lines = append(lines, fmt.Sprintf("That is refused while both %s and %s, two disruption budgets, cover it.", r.Budgets[0].Name, r.Budgets[1].Name))
	case len(r.Budgets) == 1 && r.Budgets[0].Allowed == 0:
		lines = append(lines, "That is refused until disruption budget "+r.Budgets[0].Name+" allows a disruption.")
	}
	if r.Alone {
		lines = append(lines, "It has no ready peer, so expect downtime.")
	} else if r.Decisive {
		lines = append(lines, "Its peers have no majority without it, so expect downtime.")
	}
	return append(lines, r.losses()...)
}

// losses are the cautions that hold however a pod is replaced.
func (r Remedy) losses() (lines []string) {
	if r.Disruption.Mark != "" {
		lines = append(lines, "Its annotation "+r.Disruption.Mark+" asks that it be left alone, so ask its owner first.")
	}
	if r.Disruption.HasLocalData {
		lines = append(lines, "What it keeps in an emptyDir, a hostPath or an ephemeral volume would be lost.")
	}
	return lines
}

func (r Remedy) operatorsWay(warning string) []string {
	if r.Switchover == "" {
		return []string{warning + " Switch over as its operator documents."}
	}
	return []string{warning + " Its operator's way:", r.Switchover}
}

func (r Remedy) String() string { return strings.Join(r.Lines(), "\n") }

// MarshalText makes it text in JSON.
func (r Remedy) MarshalText() ([]byte, error) { return []byte(r.String()), nil }
