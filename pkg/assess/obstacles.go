package assess

import "github.com/berth-k8s/berth/pkg/simulate"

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
	default:
		return Value{o.Items[0].List.String(), joinTexts(o.Items, itemText, ", or ")}
	}
}
