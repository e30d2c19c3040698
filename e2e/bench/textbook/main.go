// Command textbook makes the reference case's change the usual way: it decodes
// the pod, scans selectors, edits the pod and diffs the two encodings.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/netip"
	"os"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes/scheme"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: textbook ADDRESS CERT_DIR")
	}
	ctrllog.SetLogger(logr.Discard())
	h := handler{decoder: admission.NewDecoder(scheme.Scheme)}
	for i := range 9 {
		h.selectors = append(h.selectors, labels.SelectorFromSet(labels.Set{"team": fmt.Sprint("other-", i)}))
	}
	h.selectors = append(h.selectors, labels.SelectorFromSet(labels.Set{"application": "spilo"}))

	address := netip.MustParseAddrPort(os.Args[1])
	server := webhook.NewServer(webhook.Options{Host: address.Addr().String(), Port: int(address.Port()), CertDir: os.Args[2]})
	server.Register("/mutate", &webhook.Admission{Handler: h})
	log.Fatal(server.Start(context.Background()))
}

type handler struct {
	decoder   admission.Decoder
	selectors []labels.Selector
}

func (h handler) Handle(_ context.Context, request admission.Request) admission.Response {
	var pod corev1.Pod
	if err := h.decoder.Decode(request, &pod); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	for _, selector := range h.selectors {
		if selector.Matches(labels.Set(pod.Labels)) {
			place(&pod)
		}
	}
	placed, err := json.Marshal(&pod)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.PatchResponseFromRaw(request.Object.Raw, placed)
}

func place(pod *corev1.Pod) {
	peers := &metav1.LabelSelector{MatchLabels: map[string]string{"application": "spilo", "cluster-name": pod.Labels["cluster-name"]}}
	pod.Spec.NodeSelector = labels.Merge(pod.Spec.NodeSelector, labels.Set{corev1.LabelArchStable: "arm64"})
	pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: "arch", Operator: corev1.TolerationOpEqual, Value: "arm64", Effect: corev1.TaintEffectNoSchedule})
	pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints,
		corev1.TopologySpreadConstraint{
			MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule,
			LabelSelector: peers, NodeTaintsPolicy: new(corev1.NodeInclusionPolicyHonor),
		},
		corev1.TopologySpreadConstraint{MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway, LabelSelector: peers},
	)
}
