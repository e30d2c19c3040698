package admission

import (
	"context"
	"encoding/base64"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// Validate refuses a ConfigMap that would make the rules invalid.
func (h *Handler) Validate(w http.ResponseWriter, r *http.Request) {
	h.serve(w, r, (*Handler).validate)
}

func (h *Handler) validate(ctx context.Context, _ *engine.Policy, x *exchange) error {
	// A ConfigMap that is being deleted must be able to lose its finalizers.
	if x.resource != Ruleset || textAt(x.review.rawObject, "metadata", "deletionTimestamp") != "" {
		return nil
	}
	patience, cancel := context.WithTimeout(ctx, ClientTimeout)
	defer cancel()
	select {
	case h.checking <- struct{}{}:
		defer func() { <-h.checking }()
	case <-patience.Done():
		return withStatus(http.StatusServiceUnavailable, "too many rulesets at once")
	}
	configMap, err := x.review.configMap()
	if err != nil {
		return withStatus(http.StatusBadRequest, "reading the ConfigMap: %w", err)
	}
	warnings, err := h.config.CheckRuleset(ctx, configMap)
	for _, warning := range warnings {
		x.verdict.notices = append(x.verdict.notices, engine.Notice{Message: warning})
	}
	if err != nil {
		x.verdict.refusal = "the rules would be invalid:\n" + err.Error()
	}
	return nil
}

// configMap returns what a check needs of the object. Decoding all of it would
// take forty times its size: three bytes make an entry in managedFields.
func (rv *review) configMap() (*corev1.ConfigMap, error) {
	cm := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: rv.object.Namespace, Name: rv.object.Name, UID: types.UID(rv.object.UID), Labels: map[string]string{},
			ResourceVersion: textAt(rv.rawObject, "metadata", "resourceVersion"),
		},
		Data: map[string]string{}, BinaryData: map[string][]byte{},
	}
	for _, label := range rv.object.Labels {
		cm.Labels[label.Key] = label.Value
	}
	r := rawjson.Open(rv.rawObject)
	for name := range r.Members() {
		switch string(name) {
		case "data":
			for key := range r.Members() {
				cm.Data[r.Keep(key)] = r.Text()
			}
		case "binaryData":
			for key := range r.Members() {
				value, err := base64.StdEncoding.DecodeString(r.Text())
				if cm.BinaryData[r.Keep(key)] = value; err != nil {
					r.Fail(err)
				}
			}
		}
	}
	return cm, r.Close()
}
