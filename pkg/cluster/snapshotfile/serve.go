package snapshotfile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
)

// objectPath has the API version, and then what there is of a namespace, a resource and a name.
var objectPath = regexp.MustCompile(`^/(?:api/(v1)|apis/([^/]+/[^/]+))(?:(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?)?$`)

// RoundTrip answers discovery, get and list as an API server would. It opens no connection.
func (f *File) RoundTrip(request *http.Request) (*http.Response, error) {
	response := &http.Response{StatusCode: http.StatusOK, Request: request}
	body, contentType, err := f.answer(request)
	if refusal, refused := errors.AsType[*apierrors.StatusError](err); refused {
		refusal.ErrStatus.TypeMeta, response.StatusCode = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, int(refusal.ErrStatus.Code)
		body, contentType, err = asJSON(refusal.ErrStatus)
	}
	if err != nil {
		return nil, err
	}
	response.Header, response.Body = http.Header{"Content-Type": {contentType}}, io.NopCloser(bytes.NewReader(body))
	return response, nil
}

func refuse(code int32, reason metav1.StatusReason, format string, args ...any) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: fmt.Sprintf(format, args...)}}
}

func asJSON(value any) (body []byte, contentType string, err error) {
	body, err = json.Marshal(value)
	return body, runtime.ContentTypeJSON, err
}

func (f *File) answer(request *http.Request) (body []byte, contentType string, err error) {
	path := objectPath.FindStringSubmatch(request.URL.Path)
	switch {
	case request.URL.Path == "/apis":
		return asJSON(f.groups())
	case request.Method != http.MethodGet || request.URL.Query().Has("watch") || path == nil:
		return nil, "", refuse(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed, "a snapshot can only be read")
	}
	apiVersion, namespace, resourceName, name := cmp.Or(path[1], path[2]), path[3], path[4], path[5]
	if resourceName == "" {
		return asJSON(f.resourcesOf(apiVersion))
	}
	i := slices.IndexFunc(f.Resources, func(r *Resource) bool { return r.APIVersion == apiVersion && r.Name == resourceName })
	if i < 0 {
		return nil, "", apierrors.NewBadRequest("the snapshot has no " + resourceName + "; take a new one with this release of berth")
	}
	resource := f.Resources[i]
	if !resource.isListedIn(namespace) {
		return nil, "", refuse(http.StatusForbidden, metav1.StatusReasonForbidden, "the snapshot was taken without listing %s in %s", resourceName, cmp.Or(namespace, "the whole cluster"))
	}
	s, form := cmp.Or(f.shelves[resource.groupKind()], &shelf{}), formOf(resource, request)
	if name == "" {
		return s.list(form, namespace, request)
	}
	at, found := s.position[types.NamespacedName{Namespace: namespace, Name: name}]
	if !found {
		return nil, "", apierrors.NewNotFound(schema.GroupResource{Group: resource.groupKind().Group, Resource: resourceName}, name)
	}
	return form.object(s.items[at].encoded)
}

func (f *File) groups() (list metav1.APIGroupList) {
	for i := range f.Resources {
		kind := f.Resources[i].GroupVersionKind()
		at := slices.IndexFunc(list.Groups, func(group metav1.APIGroup) bool { return group.Name == kind.Group })
		if at < 0 {
			at, list.Groups = len(list.Groups), append(list.Groups, metav1.APIGroup{Name: kind.Group})
		}
		list.Groups[at].Versions = append(list.Groups[at].Versions, metav1.GroupVersionForDiscovery{GroupVersion: kind.GroupVersion().String(), Version: kind.Version})
	}
	return list
}

func (f *File) resourcesOf(apiVersion string) (list metav1.APIResourceList) {
	for _, r := range f.Resources {
		if r.APIVersion == apiVersion {
			list.APIResources = append(list.APIResources, metav1.APIResource{Name: r.Name, Kind: r.Kind, Namespaced: r.Namespaced})
		}
	}
	return list
}

// list answers with a page. Its token for the next is a position on the shelf.
func (s *shelf) list(form form, namespace string, request *http.Request) ([]byte, string, error) {
	query := request.URL.Query()
	selector, err := labels.Parse(query.Get("labelSelector"))
	if err != nil {
		return nil, "", err
	}
	// Each is zero if it is absent.
	at, _ := strconv.Atoi(query.Get("continue"))
	limit, _ := strconv.Atoi(query.Get("limit"))
	var page [][]byte
	var list metav1.ListMeta
	for ; at < len(s.items); at++ {
		if limit > 0 && len(page) == limit {
			list.Continue = strconv.Itoa(at)
			break
		}
		if it := &s.items[at]; (namespace == "" || it.namespace == namespace) && (selector.Empty() || selector.Matches(form.labelsOf(it.encoded))) {
			page = append(page, it.encoded)
		}
	}
	return form.list(list, page)
}

// form is how a resource's items are encoded, and the type that an answer gives them.
type form struct {
	metav1.TypeMeta
	protobuf bool
}

func formOf(resource *Resource, request *http.Request) form {
	f := form{resource.TypeMeta, scheme.Scheme.Recognizes(resource.GroupVersionKind())}
	// In protobuf, every object reads as its own metadata.
	if f.protobuf && strings.Contains(request.Header.Get("Accept"), "as=PartialObjectMetadata") {
		f.TypeMeta = metav1.TypeMeta{APIVersion: metav1.SchemeGroupVersion.String(), Kind: "PartialObjectMetadata"}
	}
	return f
}

// labelsOf takes an item that Read has decoded once before.
func (f form) labelsOf(encoded []byte) labels.Set {
	var object metav1.PartialObjectMetadata
	if f.protobuf {
		_ = object.Unmarshal(encoded)
	} else {
		_ = decode(encoded, &object)
	}
	return object.Labels
}

func (f form) object(encoded []byte) ([]byte, string, error) {
	if !f.protobuf {
		return encoded, runtime.ContentTypeJSON, nil
	}
	var body bytes.Buffer
	err := protobuf.NewSerializer(nil, nil).Encode(&runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: f.APIVersion, Kind: f.Kind}, Raw: encoded}, &body)
	return body.Bytes(), runtime.ContentTypeProtobuf, err
}

func (f form) list(metadata metav1.ListMeta, items [][]byte) ([]byte, string, error) {
	f.Kind += "List"
	if !f.protobuf {
		list := metav1.List{TypeMeta: f.TypeMeta, ListMeta: metadata, Items: make([]runtime.RawExtension, len(items))}
		for i := range items {
			list.Items[i].Raw = items[i]
		}
		return asJSON(list)
	}
	// A list of any kind has the same two fields, so its items need not be decoded.
	list := metav1.PartialObjectMetadataList{ListMeta: metadata}
	encoded, err := list.Marshal()
	if err != nil {
		return nil, "", err
	}
	const itemsField = 2<<3 | 2
	for _, it := range items {
		encoded = append(binary.AppendUvarint(append(encoded, itemsField), uint64(len(it))), it...)
	}
	return f.object(encoded)
}
