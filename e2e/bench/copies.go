package main

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"net/http"
	"path"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
)

// model is a stored object in protobuf. A copy has other names of the same lengths, so it needs no encoding.
type model struct{ whole, metadata []byte }

type protoObject interface {
	metav1.ObjectMetaAccessor
	Marshal() ([]byte, error)
}

func modelOf(object protoObject) model {
	// Each was decoded a moment ago.
	whole, _ := object.Marshal()
	metadata, _ := (&metav1.PartialObjectMetadata{ObjectMeta: *object.GetObjectMeta().(*metav1.ObjectMeta)}).Marshal()
	return model{whole, metadata}
}

// copies is a resource's list. item returns a model, and the old and new texts that make it the one at a position.
type copies struct {
	apiVersion, kind string
	count            int
	item             func(position int) (m model, renames []string)
}

// copyServer lists copies, by resource, and passes every other request on.
// To store as many objects in a real API server would take a quarter of an hour.
type copyServer struct {
	resources map[string]copies
	// namespace holds all that have one.
	namespace string
	rest      http.Handler
}

func (s *copyServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	list, copied := s.resources[path.Base(r.URL.Path)]
	query := r.URL.Query()
	if elsewhere := strings.Contains(r.URL.Path, "/namespaces/") && !strings.Contains(r.URL.Path, "/"+s.namespace+"/"); !copied || elsewhere || query.Has("labelSelector") {
		s.rest.ServeHTTP(w, r)
		return
	}
	// Each is zero if it is absent.
	from, _ := strconv.Atoi(query.Get("continue"))
	limit, _ := strconv.Atoi(query.Get("limit"))
	page, to := metav1.PartialObjectMetadataList{}, min(list.count, from+cmp.Or(limit, list.count))
	if to < list.count {
		page.Continue = fmt.Sprint(to)
	}
	encoded, _ := page.Marshal() // A list of any kind has the same two fields.
	onlyMetadata := strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadata")
	for position := from; position < to; position++ {
		m, renames := list.item(position)
		item := m.whole
		if onlyMetadata {
			item = m.metadata
		}
		for i := 0; i < len(renames); i += 2 {
			item = bytes.ReplaceAll(item, []byte(renames[i]), []byte(renames[i+1]))
		}
		const itemsField = 2<<3 | 2
		encoded = append(binary.AppendUvarint(append(encoded, itemsField), uint64(len(item))), item...)
	}
	kind := runtime.TypeMeta{APIVersion: list.apiVersion, Kind: list.kind + "List"}
	if onlyMetadata {
		kind = runtime.TypeMeta{APIVersion: metav1.SchemeGroupVersion.String(), Kind: "PartialObjectMetadataList"}
	}
	w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
	_ = protobuf.NewSerializer(nil, nil).Encode(&runtime.Unknown{TypeMeta: kind, Raw: encoded}, w) // The client reports a failure.
}
