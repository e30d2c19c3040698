package snapshotfile

import (
	"bufio"
	"encoding/json"
	"io"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// Writer writes a List as JSON, an item to a line.
type Writer struct{ out *bufio.Writer }

// NewWriter starts the List. It is not valid until Finish.
func NewWriter(w io.Writer) *Writer {
	out := bufio.NewWriterSize(w, 64<<10)
	_, _ = out.WriteString(`{"apiVersion":"v1","kind":"List","items":[` + "\n") // It fits the buffer.
	return &Writer{out}
}

// Add writes what placement needs of an object, and nothing else.
func (w *Writer) Add(kind schema.GroupVersionKind, object runtime.Object) error {
	item, err := redacted(object)
	if err != nil {
		return err
	}
	item.GetObjectKind().SetGroupVersionKind(kind)
	return w.write(item, ",\n")
}

// Finish ends the List.
func (w *Writer) Finish(contents Contents) error {
	contents.TypeMeta = contentsType
	if err := w.write(contents, "\n]}\n"); err != nil {
		return err
	}
	return w.out.Flush()
}

func (w *Writer) write(item any, end string) error {
	line, err := json.Marshal(item)
	if err == nil {
		_, err = w.out.Write(append(rawjson.EscapeUnprintable(line), end...))
	}
	return err
}
