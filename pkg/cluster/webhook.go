package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/simulate"
)

var mutatingConfigurations = admissionv1.SchemeGroupVersion.WithResource("mutatingwebhookconfigurations")

// placesPods reports whether a webhook is that of a namespace's Berth, and is called for new pods.
func placesPods(hook *admissionv1.MutatingWebhook, berthNamespace string) bool {
	service := hook.ClientConfig.Service
	return strings.HasSuffix(hook.Name, ".berth.dev") && (service == nil || service.Namespace == berthNamespace) &&
		slices.ContainsFunc(hook.Rules, func(rule admissionv1.RuleWithOperations) bool {
			return slices.Contains(rule.Resources, "pods") && (slices.Contains(rule.Operations, admissionv1.Create) || slices.Contains(rule.Operations, admissionv1.OperationAll))
		})
}

// loadWebhook needs the snapshot's pods.
func (c *Client) loadWebhook(ctx context.Context, berthNamespace string, s *simulate.Snapshot) error {
	s.Webhook.State = simulate.Unregistered
	_, err := c.builtInSource(mutatingConfigurations).each(ctx, metav1.NamespaceAll, "", func(object runtime.Object) (err error) {
		configuration := object.(*admissionv1.MutatingWebhookConfiguration)
		for i := range configuration.Webhooks {
			if hook := &configuration.Webhooks[i]; err == nil && s.Webhook.State != simulate.WebhookUp && placesPods(hook, berthNamespace) {
				s.Webhook, err = c.webhookOf(ctx, hook, s)
				s.Webhook.Configuration = configuration.Name
			}
		}
		return err
	})
	if apierrors.IsForbidden(err) {
		s.Webhook.State, s.Webhook.Unread, err = simulate.WebhookUnknown, err, nil
	}
	return err
}

func (c *Client) webhookOf(ctx context.Context, hook *admissionv1.MutatingWebhook, s *simulate.Snapshot) (w simulate.Webhook, err error) {
	w = simulate.Webhook{
		State: simulate.NoReadyReplica, CABundle: hook.ClientConfig.CABundle, FailsOpen: ptr.Deref(hook.FailurePolicy, "") == admissionv1.Ignore, External: true,
	}
	if w.Namespaces, err = kube.SelectorOf(hook.NamespaceSelector); err != nil {
		return w, fmt.Errorf("the namespaceSelector of webhook %s: %w", hook.Name, err)
	}
	if service := hook.ClientConfig.Service; service != nil {
		w.Replicas, w.External, err = c.podsBehind(ctx, service, s)
	}
	if w.External || slices.ContainsFunc(w.Replicas, func(pod *simulate.Pod) bool { return pod.Ready && !pod.Terminating }) {
		w.State = simulate.WebhookUp
	}
	return w, err
}

// podsBehind returns the pods that a Service selects. One with no selector is external.
func (c *Client) podsBehind(ctx context.Context, ref *admissionv1.ServiceReference, s *simulate.Snapshot) (pods []*simulate.Pod, external bool, err error) {
	service, err := c.coreSource("services").get(ctx, ref.Namespace, ref.Name)
	if apierrors.IsNotFound(err) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	selector, err := kube.SelectorOf(&metav1.LabelSelector{MatchLabels: service.(*corev1.Service).Spec.Selector})
	if len(selector) == 0 {
		return nil, err == nil, err
	}
	if s.ScopeOnly {
		s = &simulate.Snapshot{}
		_, err = c.readerOfKind(kube.KindPod).each(ctx, ref.Namespace, "", s.Add)
	}
	for _, pod := range s.Pods {
		if pod.Object.Namespace == ref.Namespace && selector.Matches(pod.Labels) {
			pods = append(pods, pod)
		}
	}
	return pods, false, err
}
