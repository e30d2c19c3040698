package assess

import (
	"cmp"
	"fmt"

	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// Obstacles is simulate.Obstacles, with each constraint as text.
type Obstacles struct {
	Nodes       int        `json:"nodes"`
	Fitting     int        `json:"fitting"`
	Constraints []Obstacle `json:"constraints"`
}

// Obstacle is a constraint, and how many nodes it rules out by itself.
type Obstacle struct {
	Value
	RulesOut int `json:"rulesOut"`
}

func obstaclesOf(from simulate.Obstacles) Obstacles {
	o := Obstacles{Nodes: from.Nodes, Fitting: from.Fitting, Constraints: []Obstacle{}}
	for _, c := range from.Constraints {
		o.Constraints = append(o.Constraints, Obstacle{obstacleValue(&c), c.RulesOut})
	}
	return o
}

func obstacleValue(o *simulate.Obstacle) Value {
	switch o.Cause {
	case simulate.Taint:
		return Value{"taint", o.Name}
	case simulate.Cordon:
		return Value{"nodes", "cordoned"}
	case simulate.Volume:
		return Value{"volume of claim " + o.Name, joinTexts(o.Items, itemText, ", or ")}
	case simulate.NoVolume:
		return Value{"storage class " + o.Name, "has no suitable volume there, and provisions none"}
	case simulate.Removal:
		return Value{"nodes", "lost"}
	case simulate.OtherNode:
		return Value{"its DaemonSet", "this pod is for node " + o.Name}
	case simulate.PortInUse:
		return Value{"hostPort", fmt.Sprintf("%d/%s is taken", o.Port.Port, o.Port.Protocol)}
	case simulate.NoRoom:
		return Value{"resources", fmt.Sprintf("insufficient %s for a request of %s", o.Request.Name, o.Request.Quantity())}
	case simulate.Repelled:
		return Value{"another pod's " + scheduling.AntiRequired.String(), o.Name + ", pods " + cmp.Or(selectorText(o.Selector), "(all)")}
	default:
		return Value{o.Items[0].List.String(), joinTexts(o.Items, itemText, ", or ")}
	}
}
