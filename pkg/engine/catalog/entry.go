package catalog

import (
	_ "embed"
	"fmt"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

//go:embed catalog.yaml
var builtInYAML []byte

// entry recognises one operator's pods. catalog.yaml explains the fields.
type entry struct {
	Operator      string     `json:"operator"`
	Application   string     `json:"application"`
	Selector      selector   `json:"selector"`
	InstanceLabel string     `json:"instanceLabel"`
	Roles         []role     `json:"roles"`
	RoleLabel     string     `json:"roleLabel"`
	Primary       *primary   `json:"primary"`
	GroupLabels   []string   `json:"groupLabels"`
	Peers         selector   `json:"peers"`
	TwinLabel     string     `json:"twinLabel"`
	Objects       []resource `json:"objects"`
	Needs         needs      `json:"needs"`
	NamedBy       kind       `json:"namedBy"`
	Jobs          []job      `json:"jobs"`

	OneWorkload        bool `json:"oneWorkload"`
	Reconciled         bool `json:"reconciled"`
	SelectorAsAffinity bool `json:"selectorAsAffinity"`
	CopiesAnnotations  bool `json:"copiesAnnotations"`

	// rolesMayOverlap is set for a user's entry. No pod has two built-in roles.
	rolesMayOverlap bool
}

type role struct {
	Name       string   `json:"name"`
	Selector   selector `json:"selector"`
	Peers      selector `json:"peers"`
	LeaveAlone bool     `json:"leaveAlone"`
	Votes      bool     `json:"votes"`
	Primary    *primary `json:"primary"`
}

type selector struct{ kube.Selector }

func (s *selector) UnmarshalText(text []byte) error {
	parsed, err := metav1.ParseToLabelSelector(string(text))
	if err != nil {
		return err
	}
	s.Selector, err = kube.SelectorOf(parsed)
	return err
}

type resource struct{ schema.GroupResource }

func (r *resource) UnmarshalText(text []byte) error {
	r.GroupResource = schema.ParseGroupResource(string(text))
	return nil
}

var builtIn = sync.OnceValue(func() []entry {
	var entries []entry
	if err := yaml.UnmarshalStrict(builtInYAML, &entries); err != nil {
		panic(fmt.Sprintf("catalog.yaml: %v", err))
	}
	return entries
})

func entryOf(application *ruleset.Application) (entry, error) {
	pods, err := kube.SelectorOf(application.Selector)
	if err != nil {
		return entry{}, err
	}
	e := entry{
		Application:   application.Application,
		Selector:      selector{pods},
		InstanceLabel: application.InstanceLabel,
		RoleLabel:     application.RoleLabel,
		GroupLabels:   application.GroupLabels,
		// Its instance label may be one that other applications use too.
		Peers:           selector{pods},
		Reconciled:      application.Reconciled,
		rolesMayOverlap: true,
	}
	for _, r := range application.Roles {
		members, err := kube.SelectorOf(r.Selector)
		if err != nil {
			return entry{}, err
		}
		leader, err := primaryOf(r.Primary)
		if err != nil {
			return entry{}, err
		}
		e.Roles = append(e.Roles, role{Name: r.Name, Selector: selector{members}, Votes: r.Votes, Primary: leader})
	}
	return e, nil
}

// Resources lists the built-in catalogue's application objects.
func Resources() []schema.GroupResource {
	var resources []schema.GroupResource
	for _, e := range builtIn() {
		for _, object := range e.Objects {
			if !slices.Contains(resources, object.GroupResource) {
				resources = append(resources, object.GroupResource)
			}
		}
	}
	return resources
}

// Roles maps each built-in application to its roles, or to nil if a label's
// value, whatever it is, can be its role.
func Roles() map[string][]string {
	roles := map[string][]string{}
	for _, e := range builtIn() {
		for _, r := range e.Roles {
			if !slices.Contains(roles[e.Application], r.Name) {
				roles[e.Application] = append(roles[e.Application], r.Name)
			}
		}
	}
	for _, e := range builtIn() {
		if e.RoleLabel != "" {
			roles[e.Application] = nil
		}
	}
	return roles
}
