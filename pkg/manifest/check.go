package manifest

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/berth-k8s/berth/pkg/text/document"
	"github.com/berth-k8s/berth/pkg/text/suggest"
)

// podPaths says where each kind that Berth places keeps its pod.
var podPaths = map[document.Type][]string{
	{APIVersion: "v1", Kind: "Pod"}:                       {},
	{APIVersion: "v1", Kind: "ReplicationController"}:     {"spec", "template"},
	{APIVersion: "apps/v1", Kind: "Deployment"}:           {"spec", "template"},
	{APIVersion: "apps/v1", Kind: "ReplicaSet"}:           {"spec", "template"},
	{APIVersion: "apps/v1", Kind: "StatefulSet"}:          {"spec", "template"},
	{APIVersion: "apps/v1", Kind: "DaemonSet"}:            {"spec", "template"},
	{APIVersion: "batch/v1", Kind: "Job"}:                 {"spec", "template"},
	{APIVersion: "batch/v1", Kind: "CronJob"}:             {"spec", "jobTemplate", "spec", "template"},
	{APIVersion: "argoproj.io/v1alpha1", Kind: "Rollout"}: {"spec", "template"},
}

// readFields lists, under each field that placement reads, the fields that it
// reads there. Written in another case, one would pass as absent.
var readFields = map[string][]string{
	"":            {"apiVersion", "kind", "metadata", "spec"},
	"metadata":    {"name", "namespace", "labels", "annotations", "ownerReferences"},
	"jobTemplate": {"metadata", "spec"},
	"template":    {"metadata", "spec"},
	"spec":        {"template", "jobTemplate", "nodeName", "nodeSelector", "tolerations", "affinity", "topologySpreadConstraints"},
	"affinity":    {"nodeAffinity", "podAffinity", "podAntiAffinity"},
}

// HasPod reports whether the object is a pod, or a workload with a template.
func (o *Object) HasPod() bool {
	path, known := podPaths[document.Type{APIVersion: o.APIVersion, Kind: o.Kind}]
	return known && !document.IsNull(document.Get(document.Get(o.node, path...), "spec"))
}

// check refuses what would otherwise be passed over in silence.
func (o *Object) check() *document.Error {
	if o.node.Kind != yaml.MappingNode {
		return document.ErrorAt(o.node, "%s is not a Kubernetes object; remove it, or make it a comment", document.Quote(o.node.Value))
	}
	if o.Kind == "" || o.APIVersion == "" {
		if err := checkFields(o.node, ""); err != nil || len(o.node.Content) == 0 {
			return err
		}
		return document.ErrorAt(o.node, "not a Kubernetes object; it needs apiVersion and kind")
	}
	if err := o.checkOneObject(); err != nil {
		return err
	}
	if o.IsNamespace() {
		return checkFields(o.node, "")
	}
	if _, known := podPaths[document.Type{APIVersion: o.APIVersion, Kind: o.Kind}]; known {
		return checkFields(o.node, "")
	}
	var kinds []string
	for known := range podPaths {
		if strings.EqualFold(o.APIVersion, known.APIVersion) {
			kinds = append(kinds, known.Kind)
		}
	}
	slices.Sort(kinds)
	if meant, misspelt := suggest.Closest(o.Kind, kinds); misspelt {
		return document.ErrorAt(o.node, "no such type; did you mean apiVersion: %s and kind: %s?", strings.ToLower(o.APIVersion), meant)
	}
	return nil
}

// checkOneObject catches two files joined without "---", of which only the
// second would be read.
func (o *Object) checkOneObject() *document.Error {
	var first *yaml.Node
	for key, value := range document.Fields(o.node) {
		if key.Value != "metadata" || document.Text(value, "name") == "" {
			continue
		}
		if first != nil {
			return document.ErrorAt(key, `metadata is also on line %d; put "---" between two objects`, first.Line)
		}
		first = key
	}
	return nil
}

func checkFields(n *yaml.Node, field string) *document.Error {
	names := readFields[field]
	if names == nil {
		return nil
	}
	for key, value := range document.Fields(n) {
		i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, key.Value) })
		if i < 0 {
			continue
		}
		if key.Value != names[i] {
			return document.ErrorAt(key, "%s has the wrong letter case; write %q", document.Quote(key.Value), names[i])
		}
		if err := checkShape(key, value); err != nil {
			return err
		}
		if err := checkFields(value, key.Value); err != nil {
			return err
		}
	}
	return nil
}

// checkShape takes one of readFields.
func checkShape(key, value *yaml.Node) *document.Error {
	want, fix := yaml.MappingNode, "a mapping; write {key: value}"
	switch key.Value {
	case "apiVersion", "kind", "name", "namespace", "nodeName":
		want, fix = yaml.ScalarNode, "a string"
	case "tolerations", "topologySpreadConstraints", "ownerReferences":
		want, fix = yaml.SequenceNode, `a list; write [...], or start each item with "- "`
	}
	if value.Kind == want || document.IsNull(value) {
		return nil
	}
	return document.ErrorAt(key, "%s must be %s", key.Value, fix)
}
