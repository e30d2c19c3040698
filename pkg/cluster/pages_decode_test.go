package cluster

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// variedPods have each field that a snapshot reads. Each differs from the one before it in at most one respect.
func variedPods(count int) *corev1.PodList {
	list := &corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, ListMeta: metav1.ListMeta{ResourceVersion: "7"}}
	random := rand.New(rand.NewPCG(1, 0))
	var traits [8]int
	for i := range count {
		traits[random.IntN(len(traits))] = random.IntN(3)
		text := func(trait int) string { return fmt.Sprint("v", traits[trait]) }
		container := func(trait int) corev1.Container {
			return corev1.Container{
				Name: fmt.Sprint("c", trait), Image: text(trait), Ports: []corev1.ContainerPort{{HostPort: int32(80 + traits[trait])}},
				Resources:    corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse(fmt.Sprint(1 + traits[trait]))}},
				VolumeMounts: []corev1.VolumeMount{{Name: fmt.Sprint("token-", i)}},
			}
		}
		sidecar := container(0)
		sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		merged := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: metav1.LabelSelectorOpIn, Values: []string{text(1)}}}}
		list.Items = append(list.Items, corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: "shop", Name: fmt.Sprint("pod-", i), Labels: map[string]string{"app": text(1), "role": text(2)},
				OwnerReferences: []metav1.OwnerReference{{Kind: "StatefulSet", Name: text(1), Controller: new(true)}},
				ManagedFields: []metav1.ManagedFieldsEntry{
					{Manager: "creator", FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:containers":{}}}`)},
					{Manager: "empty"},
					{Manager: "operator", FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:labels":{"f:role":{}}}}`)},
				},
			},
			Spec: corev1.PodSpec{
				InitContainers: []corev1.Container{sidecar}[:min(traits[0], 1)], Containers: []corev1.Container{container(3), container(4)},
				NodeName: fmt.Sprint("node-", i), NodeSelector: map[string]string{"pool": text(5)},
				Tolerations:               []corev1.Toleration{{Key: "a"}, {Key: "b"}}[:traits[6]],
				TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{TopologyKey: text(7), LabelSelector: merged, MatchLabelKeys: []string{"app"}}},
				Affinity: &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
					{TopologyKey: "host", LabelSelector: merged, MatchLabelKeys: []string{"app"}},
				}}},
			},
			Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}[:i%2]},
		})
	}
	return list
}

func protobufOf(t testing.TB, object runtime.Object) []byte {
	var encoded bytes.Buffer
	require.NoError(t, protobuf.NewSerializer(nil, nil).Encode(object, &encoded))
	return encoded.Bytes()
}

func clientAnswering(t *testing.T, body []byte) *Client {
	return clientOf(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) })
}

func TestProtobufPagesGiveWholeObjects(t *testing.T) {
	list := variedPods(20)
	pods := clientAnswering(t, protobufOf(t, list)).readerOfKind(kube.KindPod)
	got := &corev1.PodList{TypeMeta: list.TypeMeta}
	var err error
	got.ResourceVersion, err = pods.each(t.Context(), "", "", func(pod runtime.Object) error {
		got.Items = append(got.Items, *pod.(*corev1.Pod))
		return nil
	})
	require.NoError(t, err)
	assert.Equal(t, protobufOf(t, list), protobufOf(t, got))

	version, err := (&table[struct{}]{source: pods}).firstPage(t.Context(), "")
	require.NoError(t, err)
	assert.Equal(t, "7", version)
}

func TestBrokenProtobufPagesAreErrors(t *testing.T) {
	whole := protobufOf(t, variedPods(2))
	for name, body := range map[string][]byte{
		"cut short": whole[:len(whole)/2],
		"empty":     protobufPrefix,
		"no list":   protobufOf(t, &metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}}),
	} {
		_, err := clientAnswering(t, body).coreSource("pods").each(t.Context(), "", "", func(runtime.Object) error { return nil })
		assert.ErrorContains(t, err, "listing pods", name)
	}
}

func TestPodDecoderGivesTheSameSnapshotAsWholePods(t *testing.T) {
	list := variedPods(300)
	var got simulate.Snapshot
	client := clientAnswering(t, protobufOf(t, list))
	require.NoError(t, client.each(t.Context(), Scan{Listing: func(string) {}}, kube.KindPod, got.Add))
	require.Len(t, got.Pods, len(list.Items))
	for i := range list.Items {
		want, err := simulate.PodOf(list.Items[i].DeepCopy())
		require.NoError(t, err)
		require.Equal(t, want, got.Pods[i])
	}
}

func FuzzPodDecoder(f *testing.F) {
	for _, pod := range variedPods(3).Items {
		message, err := pod.Marshal()
		require.NoError(f, err)
		f.Add(message)
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		_ = new(encodedPage).split(message) // It must not panic.
		got, err := new(podDecoder).decode(message)
		var want corev1.Pod
		if err == nil && want.Unmarshal(message) == nil {
			assert.Equal(t, want.Labels, got.(*corev1.Pod).Labels)
			assert.Equal(t, want.Status, got.(*corev1.Pod).Status)
		}
	})
}
