package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

// encodedPage is a list whose items are still protobuf. To decode each as it is
// visited spares two copies of the page, and keeps the item in the processor's cache.
type encodedPage struct {
	// List has the page's metadata, and no items.
	metav1.List
	itemKind schema.GroupVersionKind
	// items point into buffer.
	items  [][]byte
	buffer *bytes.Buffer
}

var pageBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// protobufPrefix starts each of Kubernetes' protobuf messages.
var protobufPrefix = []byte("k8s\x00")

// readPage returns a list for eachItem. Decoding copies all that it keeps, so buffers can be used again.
func readPage(ctx context.Context, request *rest.Request) (runtime.Object, error) {
	body, err := request.Stream(ctx)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	buffer := pageBuffers.Get().(*bytes.Buffer)
	buffer.Reset()
	if _, err := buffer.ReadFrom(body); err != nil {
		return nil, err
	}
	if envelope, isProtobuf := bytes.CutPrefix(buffer.Bytes(), protobufPrefix); isProtobuf {
		page := &encodedPage{buffer: buffer}
		return page, page.split(envelope)
	}
	defer pageBuffers.Put(buffer)
	return runtime.Decode(scheme.Codecs.UniversalDeserializer(), buffer.Bytes())
}

// split reads a runtime.Unknown that holds a list. Each of the two has a header, and then its content.
func (p *encodedPage) split(envelope []byte) error {
	var kind runtime.TypeMeta
	lists, err := splitMessage(envelope, &kind)
	if err != nil {
		return err
	}
	itemKind, isList := strings.CutSuffix(kind.Kind, "List")
	if !isList || len(lists) != 1 {
		return errors.New("the response is not a list")
	}
	p.itemKind = schema.FromAPIVersionAndKind(kind.APIVersion, itemKind)
	p.items, err = splitMessage(lists[0], &p.ListMeta)
	return err
}

// splitMessage decodes a message's first field into header, and returns each value of its second.
func splitMessage(message []byte, header protoMessage) (contents [][]byte, _ error) {
	const headerField, contentField = 1, 2
	err := eachField(message, func(field protoField) error {
		switch field.number {
		case headerField:
			return header.Unmarshal(field.value)
		case contentField:
			contents = append(contents, field.value)
		}
		return nil
	})
	return contents, err
}

// eachItem visits a page's objects, which it can do only once.
func (s resourceReader) eachItem(list runtime.Object, visit func(runtime.Object) error) error {
	page, encoded := list.(*encodedPage)
	if !encoded {
		return meta.EachListItem(list, visit)
	}
	defer pageBuffers.Put(page.buffer)
	decode := s.decodeItem
	if decode == nil {
		decode = page.decodeWhole
	}
	if s.listed != nil {
		decode = s.listed.before(decode)
	}
	for _, item := range page.items {
		object, err := decode(item)
		if err != nil {
			return fmt.Errorf("listing %s: %w", s.resource, err)
		}
		if err := visit(object); err != nil {
			return err
		}
	}
	return nil
}

// before returns a decoder that trims each item first.
func (keep protoFields) before(decode func([]byte) (runtime.Object, error)) func([]byte) (runtime.Object, error) {
	var trimmed []byte
	return func(item []byte) (_ runtime.Object, err error) {
		if trimmed, err = keep.trim(trimmed[:0], item); err != nil {
			return nil, err
		}
		return decode(trimmed)
	}
}

func (p *encodedPage) decodeWhole(item []byte) (runtime.Object, error) {
	object, err := scheme.Scheme.New(p.itemKind)
	if err != nil {
		return nil, err
	}
	message, ok := object.(protoMessage)
	if !ok {
		return nil, fmt.Errorf("a %s cannot be protobuf", p.itemKind.Kind)
	}
	return object, message.Unmarshal(item)
}
