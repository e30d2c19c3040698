// Package snapshotfile writes what the reports read of a cluster to a
// Kubernetes List, and answers their requests from such a file. They then run
// the same code as against an API server, and so give the same answers.
package snapshotfile

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// contentsType changes its version if an older release would misread the file.
var contentsType = metav1.TypeMeta{APIVersion: "berth.dev/v1", Kind: "Snapshot"}

// Contents is the List's last item. It tells what the cluster did not have from what was not read.
type Contents struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	// Scope is the namespace that reports can be about, or empty for any.
	Scope     string       `json:"scope,omitempty"`
	Berth     Installation `json:"berth"`
	Resources []*Resource  `json:"resources"`
}

// Installation is how Berth is set up.
type Installation struct {
	Namespace     string   `json:"namespace"`
	AllNamespaces bool     `json:"allNamespaces,omitempty"`
	Excluded      []string `json:"excludeNamespaces,omitempty"`
	Cozystack     bool     `json:"cozystack,omitempty"`
	Balance       bool     `json:"balance,omitempty"`
}

// Resource is one that the cluster served.
type Resource struct {
	metav1.TypeMeta `json:",inline"`
	Name            string `json:"name"`
	Namespaced      bool   `json:"namespaced"`
	// Listed names the namespaces in which it could be read. The empty name is the whole cluster.
	Listed []string `json:"listed"`
}

func (r *Resource) groupKind() schema.GroupKind { return r.GroupVersionKind().GroupKind() }

func (r *Resource) isListedIn(namespace string) bool {
	return slices.Contains(r.Listed, metav1.NamespaceAll) || slices.Contains(r.Listed, namespace)
}
