package manifest

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/text/document"
	"github.com/berth-k8s/berth/pkg/text/suggest"
)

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
	kind := o.podKind()
	return kind != nil && !document.IsNull(document.Get(document.Get(o.node, kind.TemplatePath()...), "spec"))
}

func (o *Object) podKind() *kube.Kind {
	if kind := kube.KindNamed(o.Kind); kind != nil && kind.APIVersion() == o.APIVersion {
		return kind
	}
	return nil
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
	if o.IsNamespace() || o.podKind() != nil {
		return checkFields(o.node, "")
	}
	var kinds []string
	for _, known := range kube.Kinds {
		if strings.EqualFold(o.APIVersion, known.APIVersion()) {
			kinds = append(kinds, known.Name)
		}
	}
	if strings.EqualFold(o.APIVersion, "v1") {
		kinds = append(kinds, "Namespace")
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
