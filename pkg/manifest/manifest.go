// Package manifest reads streams of Kubernetes objects, patches them, and
// writes them back as they were written.
package manifest

import (
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/berth-k8s/berth/pkg/text/document"
)

const (
	// MaxSize is the size of the largest stream, in bytes.
	MaxSize = 64 << 20
	// maxValues is about what the densest manifests of that size have.
	maxValues = 5_000_000
	// maxErrors is how many errors Parse spells out.
	maxErrors = 20
)

// Stream is the content of one or more files.
type Stream struct {
	// Objects are in the file's order, with each List replaced by its items.
	Objects []*Object

	parts []*part
}

// part is one document of a stream.
type part struct {
	document.Document
	// edit is nil until an object in the document is patched.
	edit *edit
}

// Object is one Kubernetes object. Namespace and Name may be empty.
type Object struct {
	APIVersion, Kind, Namespace, Name string
	// Position is "source:line:column".
	Position string

	node *yaml.Node
	part *part
	// path leads to node from the part's root.
	path []string
}

// Parse reads a YAML or JSON stream. Its error has a line for each problem, as
// "source:line:column: what is wrong".
func Parse(source string, data []byte) (*Stream, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("%s: is over the limit of %d MiB; split it", source, MaxSize>>20)
	}
	var reader document.Reader
	reader.LimitValues(maxValues)
	docs, problems := reader.Read(data)
	stream := &Stream{}
	for _, doc := range docs {
		p := &part{Document: doc}
		stream.parts = append(stream.parts, p)
		for found := range document.Objects(doc.Root) {
			node := found.Node
			object := &Object{
				APIVersion: found.APIVersion,
				Kind:       found.Kind,
				Namespace:  document.Text(node, "metadata", "namespace"),
				Name:       document.Text(node, "metadata", "name"),
				Position:   fmt.Sprintf("%s:%d:%d", source, node.Line, node.Column),
				node:       node,
				path:       found.Path,
				part:       p,
			}
			if problem := object.check(); problem != nil {
				problems = append(problems, problem)
			}
			stream.Objects = append(stream.Objects, object)
		}
	}
	if len(problems) > 0 {
		return nil, joinProblems(source, problems)
	}
	return stream, nil
}

// Append adds another file's content to the stream.
func (s *Stream) Append(other *Stream) {
	s.Objects, s.parts = append(s.Objects, other.Objects...), append(s.parts, other.parts...)
}

func joinProblems(source string, problems []*document.Error) error {
	var errs []error
	for _, problem := range problems[:min(len(problems), maxErrors)] {
		errs = append(errs, fmt.Errorf("%s:%w", source, problem))
	}
	if len(problems) > maxErrors {
		errs = append(errs, fmt.Errorf("and %d more", len(problems)-maxErrors))
	}
	return errors.Join(errs...)
}

// String returns "Kind/name".
func (o *Object) String() string {
	return o.Kind + "/" + o.Name
}

// IsNamespace reports whether the object is a Namespace.
func (o *Object) IsNamespace() bool {
	return o.Kind == "Namespace" && !strings.Contains(o.APIVersion, "/")
}

// Labels returns the object's labels, each value as it was typed.
func (o *Object) Labels() map[string]string {
	return o.stringMap("labels")
}

// Annotations returns the object's annotations, each value as it was typed.
func (o *Object) Annotations() map[string]string {
	return o.stringMap("annotations")
}

func (o *Object) stringMap(field string) map[string]string {
	values := map[string]string{}
	for key, value := range document.Fields(document.Get(o.node, "metadata", field)) {
		values[key.Value] = document.Text(value)
	}
	return values
}
