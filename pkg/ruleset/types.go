// Package ruleset defines the berth.dev/v1 Ruleset format, and reads it
// strictly, reporting every problem with its position.
package ruleset

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// APIVersion is the version of the format.
	APIVersion = "berth.dev/v1"
	// Kind identifies a ruleset document.
	Kind = "Ruleset"

	// ConfigMapLabel marks a ConfigMap that holds rulesets, when set to "true".
	ConfigMapLabel = "berth.dev/ruleset"
	// LastGoodLabel marks the server's own copy of such a ConfigMap.
	LastGoodLabel = "berth.dev/last-good"
)

// Ruleset is one document of pools, rules, profiles and recognisers.
type Ruleset struct {
	APIVersion   string        `json:"apiVersion"`
	Kind         string        `json:"kind"`
	Pools        []Pool        `json:"pools,omitempty"`
	Rules        []Rule        `json:"rules,omitempty"`
	Profiles     []Profile     `json:"profiles,omitempty"`
	AppSettings  *AppSettings  `json:"appSettings,omitempty"`
	Applications []Application `json:"applications,omitempty"`
}

// Rule gives a placement to the pods that it matches.
type Rule struct {
	Name  string `json:"name"`
	Match Match  `json:"match"`
	// Priority orders rules: higher is stronger.
	Priority int32 `json:"priority,omitempty"`
	// Enforce makes the rule stronger than the pod's own fields.
	Enforce bool `json:"enforce,omitempty"`
	// DryRun names the rule in an annotation and changes nothing else.
	DryRun bool `json:"dryRun,omitempty"`
	// Target is TargetPods when empty.
	Target    Target `json:"target,omitempty"`
	Placement `json:",inline"`

	Position Position `json:"-"`
}

// Target says where a rule's placement is written.
type Target string

// The targets of a rule.
const (
	TargetPods     Target = "pods"
	TargetTemplate Target = "template"
)

// Match selects pods. Every given field must hold; the zero Match selects all.
type Match struct {
	Application OneOrMore[string] `json:"application,omitempty"`
	Role        OneOrMore[string] `json:"role,omitempty"`
	Instance    OneOrMore[string] `json:"instance,omitempty"`
	// Kinds holds kinds of the topmost built-in owner, or Pod.
	Kinds OneOrMore[string] `json:"kinds,omitempty"`
	// Namespaces holds names, each with an optional trailing "*".
	Namespaces        OneOrMore[string]     `json:"namespaces,omitempty"`
	Selector          *metav1.LabelSelector `json:"selector,omitempty"`
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
	// Requests holds names of resources, each with an optional trailing "*".
	Requests OneOrMore[string] `json:"requests,omitempty"`
	// Images holds patterns in which "*" matches anything.
	Images OneOrMore[string] `json:"images,omitempty"`
	// SelectsOn holds node labels as KEY or KEY=VALUE, each with an optional trailing "*".
	SelectsOn OneOrMore[string] `json:"selectsOn,omitempty"`
	// Except holds matches, with no Except of their own, of which none may hold.
	Except OneOrMore[Match] `json:"except,omitempty"`
}

// OneOrMore is a list that may be written as its only element.
type OneOrMore[T any] []T

// Profile is a named placement that a namespace or an application chooses.
type Profile struct {
	Name string `json:"name"`
	// Allow says where applications may choose the profile. Nil is nowhere,
	// and empty is everywhere.
	Allow     *Allow `json:"allow,omitempty"`
	Placement `json:",inline"`

	Position Position `json:"-"`
}

// Allow selects namespaces. Both fields must hold.
type Allow struct {
	Namespaces        OneOrMore[string]     `json:"namespaces,omitempty"`
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
}

// Placement is the body of a rule or a profile.
type Placement struct {
	// Pool stands for a pool's node selector and tolerations.
	Pool string `json:"pool,omitempty"`
	// Shares gives each replica one of several pools. It excludes Pool.
	Shares                    Shares                            `json:"shares,omitempty"`
	NodeSelector              map[string]string                 `json:"nodeSelector,omitempty"`
	Tolerations               []corev1.Toleration               `json:"tolerations,omitempty"`
	Affinity                  *corev1.Affinity                  `json:"affinity,omitempty"`
	TopologySpreadConstraints []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints,omitempty"`
	// TopologyPolicy holds at most one preset per level.
	TopologyPolicy  OneOrMore[Preset] `json:"topologyPolicy,omitempty"`
	TopologyOptions TopologyOptions   `json:"topologyOptions,omitzero"`
	// PeerLabels are the label keys that define the peers, in place of the
	// derived ones.
	PeerLabels []string `json:"peerLabels,omitempty"`
	// Replace discards fields from the pod and from weaker sources.
	Replace []Field `json:"replace,omitempty"`
}

// TopologyOptions tunes presets. A zero field is not set.
type TopologyOptions struct {
	ZoneKey  string `json:"zoneKey,omitempty"`
	NodeKey  string `json:"nodeKey,omitempty"`
	MaxSkew  int32  `json:"maxSkew,omitempty"`
	MinZones int32  `json:"minZones,omitempty"`
}

// Field is a scheduling field that a placement can replace.
type Field string

// The fields that a placement can replace.
const (
	FieldNodeSelector              Field = "nodeSelector"
	FieldTolerations               Field = "tolerations"
	FieldNodeAffinity              Field = "nodeAffinity"
	FieldPodAffinity               Field = "podAffinity"
	FieldPodAntiAffinity           Field = "podAntiAffinity"
	FieldTopologySpreadConstraints Field = "topologySpreadConstraints"
)

// AppSettings limits what applications may ask for themselves.
type AppSettings struct {
	// NodeSelectorKeys are the keys that an application may set. Nil is any
	// key, and empty is none.
	NodeSelectorKeys []string `json:"nodeSelectorKeys"`

	Position Position `json:"-"`
}

// Application recognises an application's pods by their labels.
type Application struct {
	Application   string                `json:"application"`
	Selector      *metav1.LabelSelector `json:"selector"`
	InstanceLabel string                `json:"instanceLabel,omitempty"`
	// Roles are tried in order. They exclude RoleLabel.
	Roles []Role `json:"roles,omitempty"`
	// RoleLabel is the label whose value is the role.
	RoleLabel string `json:"roleLabel,omitempty"`
	// GroupLabels split a role's pods into sets of peers, such as shards.
	GroupLabels []string `json:"groupLabels,omitempty"`
	// Reconciled says that an operator compares its workloads' templates.
	Reconciled bool `json:"reconciled,omitempty"`
}

// Role names some of an application's pods. A nil Selector takes the rest.
type Role struct {
	Name     string                `json:"name"`
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// Votes says that the role's peers need a majority.
	Votes bool `json:"votes,omitempty"`
	// Primary is set if one of the role's peers leads the others.
	Primary *Primary `json:"primary,omitempty"`
}

// Primary tells which of a role's pods leads, and how to move that duty.
type Primary struct {
	// Selector is nil if only the application knows.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// Switchover is shown to people, with {namespace}, {instance} and {pod} filled in.
	Switchover string `json:"switchover,omitempty"`
}
