package admission

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

const reviews = "../../../testdata/reviews"

func captured(t testing.TB, name string) []byte {
	t.Helper()
	body, err := os.ReadFile(filepath.Join(reviews, name))
	require.NoError(t, err)
	return body
}

func addCaptured(f *testing.F) {
	files, err := os.ReadDir(reviews)
	require.NoError(f, err)
	for _, file := range files {
		if filepath.Ext(file.Name()) == ".json" {
			f.Add(captured(f, file.Name()))
		}
	}
	f.Add([]byte(`{"request":{"object":{"spec":{"tolerations":[{"\u006bey":"\ud83d\ude00"}],"nodeSelector":{"a/b":""}},"metadata":{"labels":{"b":"\n","a":null}}},
		"operation":"CREATE","kind":{"kind":"Pod"},"uid":"\""},"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1"} `))
}

// FuzzRead checks the reader against encoding/json: it takes only valid JSON,
// and from any pod's review it takes the values that a full decoding gives.
func FuzzRead(f *testing.F) {
	addCaptured(f)
	f.Fuzz(func(t *testing.T, body []byte) {
		var got review
		err := got.read(body)
		if !json.Valid(body) {
			require.Error(t, err)
			return
		}
		want, pod := decodeFully(body)
		// Decoders differ on repeated names and invalid Unicode, which no API server sends.
		if pod == nil || errors.Is(err, rawjson.ErrTooManyEntries) || !jsontext.Value(body).IsValid() {
			return
		}
		require.NoError(t, err)
		require.Equal(t, string(want.UID), got.uid)
		require.Equal(t, want.UserInfo.Username, got.User)
		require.Equal(t, want.DryRun != nil && *want.DryRun, got.dryRun)
		require.Equal(t, cmp.Or(want.Namespace, pod.Namespace), got.Object.Namespace)
		require.True(t, bytes.Equal(want.Object.Raw, got.rawObject))
		requireSamePod(t, pod, got.Object)
	})
}

// decodeFully uses encoding/json with exact names, as Kubernetes does. It
// returns nil unless the body is the review of a pod's creation.
func decodeFully(body []byte) (*admissionv1.AdmissionRequest, *corev1.Pod) {
	var whole admissionv1.AdmissionReview
	var pod corev1.Pod
	if kjson.UnmarshalCaseSensitivePreserveInts(body, &whole) != nil || whole.APIVersion != reviewAPIVersion || whole.Kind != reviewKind {
		return nil, nil
	}
	request := whole.Request
	if request == nil || request.UID == "" || request.Kind.Kind != "Pod" || request.Operation != admissionv1.Create || request.OldObject.Raw != nil {
		return nil, nil
	}
	// A pod has no template, so only the reader would look inside one.
	if kjson.UnmarshalCaseSensitivePreserveInts(request.Object.Raw, &pod) != nil || bytes.Contains(request.Object.Raw, []byte(`emplate"`)) {
		return nil, nil
	}
	return request, &pod
}

func requireSamePod(t *testing.T, want *corev1.Pod, got *kube.Object) {
	require.ElementsMatch(t, kube.LabelsOf(want.Labels), got.Labels)
	require.Subset(t, got.Annotations, engine.SettingsOf(want.Annotations))
	require.Equal(t, want.Spec.NodeName, got.Spec.NodeName)
	if owner := metav1.GetControllerOf(want); owner != nil && len(want.OwnerReferences) == 1 {
		require.Equal(t, kube.Reference{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name, UID: string(owner.UID)}, got.Controller)
	}
	for _, volume := range want.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil && claim.ClaimName != "" {
			require.Contains(t, got.Spec.Claims, claim.ClaimName)
		}
	}
	fields, err := scheduling.Read(nil, &got.Spec)
	require.NoError(t, err)
	require.Len(t, fields.Items.In(scheduling.NodeSelector), len(want.Spec.NodeSelector))
	for _, pair := range fields.Items.In(scheduling.NodeSelector) {
		require.Equal(t, want.Spec.NodeSelector[pair.Pair.Key], pair.Pair.Value)
	}
	require.Len(t, fields.Items.In(scheduling.Tolerations), len(want.Spec.Tolerations))
	for i, item := range fields.Items.In(scheduling.Tolerations) {
		require.Equal(t, want.Spec.Tolerations[i].Key, item.Toleration.Key)
		require.Equal(t, want.Spec.Tolerations[i].Value, item.Toleration.Value)
	}
	require.Len(t, fields.Items.In(scheduling.Spread), len(want.Spec.TopologySpreadConstraints))
}
