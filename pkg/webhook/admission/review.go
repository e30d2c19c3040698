package admission

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

const (
	reviewAPIVersion = "admission.k8s.io/v1"
	reviewKind       = "AdmissionReview"
)

// review is the part of an AdmissionReview that Berth reads.
type review struct {
	engine.Input
	dryRun          bool
	uid             string
	group, kind     string
	subResource     string
	namespace, name string
	operation       admissionv1.Operation

	// object backs Input.Object, and rawObject is its JSON.
	object    kube.Object
	rawObject []byte
}

// read takes a review from its JSON, in one pass that checks the syntax of all
// of it. It passes over the members of the request that are named as skipped.
func (rv *review) read(body []byte, skipped ...string) error {
	var apiVersion, kind string
	r := rawjson.Open(body)
	for name := range r.Members() {
		switch string(name) {
		case "apiVersion":
			apiVersion = r.Text()
		case "kind":
			kind = r.Text()
		case "request":
			rv.readRequest(r, skipped)
		}
	}
	switch err := r.Close(); {
	case err != nil:
		return err
	case apiVersion != reviewAPIVersion || kind != reviewKind:
		return fmt.Errorf("want an %s %s, got apiVersion %.64q and kind %.64q", reviewAPIVersion, reviewKind, apiVersion, kind)
	case rv.uid == "":
		return errors.New("request.uid is missing")
	case rv.kind == "":
		return errors.New("request.kind is missing")
	case rv.operation == "":
		return errors.New("request.operation is missing")
	case rv.Object == nil && (rv.operation == admissionv1.Create || rv.operation == admissionv1.Update):
		return errors.New("request.object is missing")
	}
	// The request is the authority: the object may not have its namespace yet.
	rv.object.Kind, rv.object.Namespace = rv.kind, cmp.Or(rv.namespace, rv.object.Namespace)
	if rv.operation != admissionv1.Update {
		rv.OldObject = nil
	} else if rv.OldObject != nil {
		rv.OldObject.Kind = rv.kind
	}
	if pod, _ := rv.object.Pod(); pod != nil {
		if s := &pod.Spec; len(s.NodeSelector)+len(s.Tolerations)+len(s.Affinity)+len(s.TopologySpreadConstraints) > maxScheduling {
			return errSchedulingTooLong
		}
	}
	return nil
}

func (rv *review) readRequest(r *rawjson.Reader, skipped []string) {
	for name := range r.Members() {
		if slices.Contains(skipped, string(name)) {
			continue
		}
		switch string(name) {
		case "uid":
			rv.uid = r.Text()
		case "kind":
			rv.readKind(r)
		case "subResource":
			rv.subResource = r.Text()
		case "name":
			rv.name = r.Text()
		case "namespace":
			rv.namespace = r.Text()
		case "operation":
			rv.operation = admissionv1.Operation(r.Text())
		case "dryRun":
			rv.dryRun = r.Bool()
		case "userInfo":
			for name := range r.Members() {
				if string(name) == "username" {
					rv.User = r.Text()
				}
			}
		case "object":
			if start := r.Offset(); !r.IsNull() {
				rv.Object = &rv.object
				rv.Object.Read(r)
				rv.rawObject = r.Since(start)
			}
		case "oldObject":
			if !r.IsNull() {
				rv.OldObject = new(kube.Object)
				rv.OldObject.Read(r)
			}
		}
	}
}

func (rv *review) readKind(r *rawjson.Reader) {
	for name := range r.Members() {
		switch string(name) {
		case "group":
			rv.group = r.Text()
		case "kind":
			rv.kind = r.Text()
		}
	}
}

// resource sorts a review. What is Other is allowed as it is, however the
// webhook was registered.
func (rv *review) resource() Resource {
	write := rv.operation == admissionv1.Create || rv.operation == admissionv1.Update
	kind := kube.KindNamed(rv.kind)
	switch {
	case !write || rv.subResource != "":
		return Other
	case rv.group == "" && rv.kind == "ConfigMap":
		return Ruleset
	case kind == nil || !kind.Reviewed || kind.Resource.Group != rv.group:
		return Other
	case kind.Name != kube.KindPod:
		return Workload
	case rv.operation == admissionv1.Create:
		return Pod
	default:
		return Other
	}
}

// describe returns a log line's keys and values for the object under review.
// Most pods have no name yet, so it gives what they are made from.
func (rv *review) describe(body []byte) []any {
	generateName := textAt(body, "request", "object", "metadata", "generateName")
	owner := rv.object.Controller
	var pairs []any
	for _, pair := range [][2]string{
		{"kind", rv.kind}, {"namespace", rv.namespace}, {"name", rv.name}, {"generateName", generateName},
		{"owner", path.Join(owner.Kind, owner.Name)}, {"uid", rv.uid},
	} {
		if pair[1] != "" {
			// Nothing has checked these lengths yet.
			pairs = append(pairs, pair[0], fmt.Sprintf("%.300s", pair[1]))
		}
	}
	return pairs
}

// valueAt returns the JSON below a path of members, or nil.
func valueAt(data []byte, members ...string) []byte {
	for _, member := range members {
		r := rawjson.Open(data)
		data = nil
		for name := range r.Members() {
			if string(name) == member {
				data = r.Any()
			}
		}
		_ = r.Close()
	}
	return data
}

// textAt returns the string below a path of members, or "".
func textAt(data []byte, members ...string) string {
	r := rawjson.Open(valueAt(data, members...))
	text := r.Text()
	_ = r.Close()
	return text
}
