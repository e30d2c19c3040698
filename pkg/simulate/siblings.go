package simulate

import "github.com/berth-k8s/berth/pkg/kube"

// Balance notes that Berth gives out slots. It must follow the last pod.
func (s *Snapshot) Balance() {
	type family struct {
		namespace  string
		controller kube.Reference
	}
	families := map[family]*[]*Pod{}
	for _, pod := range s.Pods {
		if !pod.HasController() {
			continue
		}
		f := family{pod.Object.Namespace, pod.Object.Controller}
		if families[f] == nil {
			families[f] = new([]*Pod)
		}
		if pod.Siblings = families[f]; !pod.Terminating {
			*pod.Siblings = append(*pod.Siblings, pod)
		}
	}
	s.Balances = true
}
