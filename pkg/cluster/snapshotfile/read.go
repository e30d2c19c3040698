package snapshotfile

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/berth-k8s/berth/pkg/manifest"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

const (
	// maxSize bounds the text of a file, and maxItemSize that of one item.
	maxSize     = 1 << 30
	maxItemSize = 8 << 20
	maxItems    = 2_000_000
)

var errNoSnapshot = errors.New(`is not a snapshot; make one with "berth snapshot"`)

// File is a snapshot that has been read.
type File struct {
	Contents
	shelves map[schema.GroupKind]*shelf
	items   int
}

// shelf holds the items of one kind, in the file's order.
type shelf struct {
	items    []item
	position map[types.NamespacedName]int
}

// item is encoded as an API server would send it: a built-in kind in protobuf, and any other in JSON.
type item struct {
	namespace string
	encoded   []byte
}

// Read takes JSON or YAML, which may be compressed with gzip. Its errors start with source.
func Read(source string, r io.Reader) (*File, error) {
	f := &File{shelves: map[schema.GroupKind]*shelf{}}
	text, err := textOf(r)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	if start, _ := text.Peek(text.Size()); !bytes.HasPrefix(bytes.TrimSpace(start), []byte("{")) {
		err = f.readYAML(source, text)
	} else if err = f.readJSON(text); err != nil {
		err = fmt.Errorf("%s: %w", source, err)
	}
	if err == nil && f.Kind == "" {
		err = fmt.Errorf("%s: %w", source, errNoSnapshot)
	}
	return f, err
}

// Close frees the items. A later request fails.
func (f *File) Close() { f.Resources, f.shelves = nil, nil }

func textOf(r io.Reader) (_ *bufio.Reader, err error) {
	buffered := bufio.NewReader(r)
	magic, err := buffered.Peek(2)
	if errors.Is(err, io.EOF) {
		return nil, errNoSnapshot
	} else if r = buffered; string(magic) == "\x1f\x8b" {
		r, err = gzip.NewReader(buffered)
	}
	return bufio.NewReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop))), err
}

// readYAML is for a file that has been converted, and has the lower limits of manifests.
func (f *File) readYAML(source string, r io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(r, manifest.MaxSize+1))
	if err != nil {
		return fmt.Errorf("%s: %w", source, err)
	} else if len(data) > manifest.MaxSize {
		return fmt.Errorf("%s: is over the limit of %d MiB for YAML; keep a snapshot as JSON", source, manifest.MaxSize>>20)
	}
	stream, err := manifest.Parse(source, data)
	if err != nil {
		return err
	}
	for _, object := range stream.Objects {
		if err := f.add(object.JSON()); err != nil {
			return fmt.Errorf("%s: %w", object.Position, err)
		}
	}
	return nil
}

// readJSON holds the text of one item at a time.
func (f *File) readJSON(r io.Reader) error {
	in := &boundedReader{Reader: r}
	decoder := jsontext.NewDecoder(in)
	_, err := decoder.ReadToken()
	for err == nil && decoder.PeekKind() == '"' {
		var name jsontext.Token
		if name, err = decoder.ReadToken(); err != nil {
			break
		} else if name.String() == "items" && decoder.PeekKind() == '[' {
			err = f.readItems(decoder, in)
		} else {
			err = decoder.SkipValue()
		}
	}
	if err == nil {
		_, err = decoder.ReadToken()
	}
	if err == nil {
		if _, err = decoder.ReadToken(); errors.Is(err, io.EOF) {
			return nil
		}
		err = cmp.Or(err, errors.New("has more after the end of its List; keep each snapshot in a file of its own"))
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New(`is cut short; run "berth snapshot" again, and check its exit code`)
	} else if syntax, invalid := errors.AsType[*jsontext.SyntacticError](err); invalid {
		return fmt.Errorf("invalid JSON at byte %d: %w", syntax.ByteOffset, syntax.Err)
	}
	return cmp.Or(in.err, err)
}

func (f *File) readItems(decoder *jsontext.Decoder, in *boundedReader) error {
	if _, err := decoder.ReadToken(); err != nil {
		return err
	}
	for decoder.PeekKind() != ']' {
		in.itemStart = decoder.InputOffset()
		value, err := decoder.ReadValue()
		if err != nil {
			return err
		}
		if err := f.add(value); err != nil {
			return fmt.Errorf("item %d: %w", f.items, err)
		}
	}
	_, err := decoder.ReadToken()
	return err
}

// boundedReader fails when more is asked of it than the file, or its present item, may have.
type boundedReader struct {
	io.Reader
	offset, itemStart int64
	err               error
}

func (r *boundedReader) Read(p []byte) (int, error) {
	left := r.itemStart + maxItemSize - r.offset
	if r.offset > maxSize {
		r.err = fmt.Errorf("is over the limit of %d MiB; take a snapshot of one namespace, with -n", maxSize>>20)
	} else if left <= 0 {
		r.err = fmt.Errorf("the item at byte %d is over the limit of %d MiB", r.itemStart, maxItemSize>>20)
	}
	if r.err != nil {
		return 0, r.err
	}
	n, err := r.Reader.Read(p[:min(int64(len(p)), left)])
	r.offset += int64(n)
	return n, err
}

func (f *File) add(text []byte) error {
	if f.items++; f.items > maxItems {
		return fmt.Errorf("is beyond the limit of %d items", maxItems)
	}
	itsType := typeOf(text)
	kind := itsType.GroupVersionKind()
	switch {
	case kind.Kind == "" || kind.Version == "":
		return errors.New("has no apiVersion or no kind")
	case itsType == contentsType && f.Kind != "":
		return errors.New("belongs to a second snapshot; keep each in a file of its own")
	case itsType == contentsType:
		err := decode(text, &f.Contents)
		f.Resources = slices.DeleteFunc(f.Resources, func(r *Resource) bool { return r == nil })
		return err
	case kind.GroupKind() == contentsType.GroupVersionKind().GroupKind():
		return fmt.Errorf("this release of berth reads snapshots of %s, not %.63q", contentsType.APIVersion, itsType.APIVersion)
	}
	object, encoded, err := encode(kind, text)
	if err != nil {
		return fmt.Errorf("not a valid %.63s: %w", kind.Kind, err)
	}
	s, name := f.shelves[kind.GroupKind()], types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
	if s == nil {
		s = &shelf{position: map[types.NamespacedName]int{}}
		f.shelves[kind.GroupKind()] = s
	}
	if _, repeated := s.position[name]; repeated {
		return fmt.Errorf("%.63s %.320q is in the file twice", kind.Kind, strings.TrimPrefix(name.String(), "/"))
	}
	s.position[name], s.items = len(s.items), append(s.items, item{name.Namespace, encoded})
	return nil
}

// typeOf takes valid JSON, and gives the zero value for what is no object.
func typeOf(text []byte) (t metav1.TypeMeta) {
	r := rawjson.Open(text)
	for name := range r.Members() {
		switch string(name) {
		case "apiVersion":
			t.APIVersion = strings.Clone(r.Text())
		case "kind":
			t.Kind = strings.Clone(r.Text())
		}
	}
	_ = r.Close()
	return t
}

type builtInObject interface {
	metav1.Object
	Marshal() ([]byte, error)
}

func encode(kind schema.GroupVersionKind, text []byte) (metav1.Object, []byte, error) {
	typed, _ := scheme.Scheme.New(kind)
	object, builtIn := typed.(builtInObject)
	if !builtIn {
		custom := &metav1.PartialObjectMetadata{}
		return custom, bytes.Clone(text), decode(text, custom)
	}
	if err := decode(text, object); err != nil {
		return nil, nil, err
	}
	encoded, err := object.Marshal()
	return object, encoded, err
}

func decode(text []byte, into any) error {
	err := json.Unmarshal(text, into)
	if wrong, found := errors.AsType[*json.SemanticError](err); found {
		return fmt.Errorf("%.200s: %w", wrong.JSONPointer, cmp.Or(wrong.Err, errors.New("has the wrong type")))
	}
	return err
}
