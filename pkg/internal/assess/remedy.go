package assess

import (
	"fmt"
	"slices"
	"strings"
)

// remedy says what would clear the finding. Only a Deployment or a DaemonSet is
// told to restart: that edits the template, which an operator might fight over.
func (f *Finding) remedy() string {
	var pod string
	if changes := slices.Concat(f.Missed, f.Outdated); len(changes) > 0 && len(changes[0].Pods) > 0 {
		pod = changes[0].Pods[0]
	} else if len(f.Breaches) > 0 {
		breach := f.Breaches[0]
		if pod = breach.Move; breach.Tied {
			return fmt.Sprintf("a restart will not help, since its volume ties %s to where it is; rebuild that replica on a new volume", pod)
		}
	}
	switch f.Kind {
	case "Deployment", kindDaemonSet:
		return fmt.Sprintf("kubectl rollout restart -n %s %s/%s", f.Namespace, strings.ToLower(f.Kind), f.Name)
	case "Job", "CronJob":
		return "none is needed for later runs, whose pods get today's rules"
	case kindPod:
		return fmt.Sprintf("delete pod %s and create it again from its manifest; no controller will", pod)
	default:
		return fmt.Sprintf("replace pods one at a time, starting with: kubectl delete pod -n %s %s", f.Namespace, pod)
	}
}
