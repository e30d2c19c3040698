package cluster

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine/catalog"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/ruleset"
	"github.com/berth-k8s/berth/pkg/ruleset/lint"
)

// maxWarnings keeps a response near the 4,096 characters that an API server passes on.
const maxWarnings = 16

// Check returns why a ConfigMap would not come into force if written, or else
// its likely mistakes on these nodes.
func (r *Rules) Check(ctx context.Context, cm *corev1.ConfigMap, nodes []kube.Node) (warnings []string, err error) {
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
	return state.check(cm, nodes)
}

// CheckAlone is Check for a ConfigMap with no others beside it.
func CheckAlone(cm *corev1.ConfigMap) (warnings []string, err error) {
	return new(ruleState).check(cm, nil)
}

func (s *ruleState) check(cm *corev1.ConfigMap, nodes []kube.Node) (warnings []string, err error) {
	if !isRuleset(cm) {
		if s.find(cm.Name) != nil && cm.Labels[ruleset.ConfigMapLabel] != "false" {
			warnings = []string{fmt.Sprintf(`without the label %s: "true", the rules in %s are no longer in force`, ruleset.ConfigMapLabel, cm.Name)}
		}
		return warnings, nil
	}
	after := s.after(change{cm.Name: cm})
	written := after.find(cm.Name)
	if written.Err != nil {
		// kubectl goes on after a denial, so the other half of a move is likely to be stored.
		if rivals := after.set.Rivals(written.Current); rivals != nil {
			return nil, fmt.Errorf("%w\n%s is not stored. If this same apply takes those names out of %s, they are then in force nowhere: apply again at once",
				written.Err, cm.Name, strings.Join(rivals, " and "))
		}
		return nil, written.Err
	}
	found := lint.New(catalog.Roles(), after.set.Rulesets(), nodes).Check(written.Current.Rulesets)
	for _, warning := range found[:min(len(found), maxWarnings)] {
		warnings = append(warnings, warning.Error())
	}
	if len(found) > maxWarnings {
		warnings = append(warnings, fmt.Sprintf("and %d more warnings", len(found)-maxWarnings))
	}
	return warnings, nil
}
