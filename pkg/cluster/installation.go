package cluster

import (
	"context"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-k8s/berth/pkg/assess"
	"github.com/berth-k8s/berth/pkg/ruleset"
	"github.com/berth-k8s/berth/pkg/ruleset/reserve"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// Inspect reads the rulesets of a namespace's Berth, and asks it a question through the API server. It stores nothing.
func (c *Client) Inspect(ctx context.Context, berthNamespace string, s *simulate.Snapshot) (in *assess.Installation, err error) {
	in = &assess.Installation{Namespace: berthNamespace, Now: time.Now()}
	if in.Rules, err = c.ReadRules(ctx, berthNamespace); err != nil {
		return nil, err
	}
	if err := c.findIdleRulesets(ctx, in); err != nil {
		return nil, err
	}
	if err := c.findPolicies(ctx, in); apierrors.IsForbidden(err) {
		in.PoliciesUnread = err
	} else if err != nil {
		return nil, err
	}
	if s.Webhook.State == simulate.WebhookUp {
		in.Probe, err = c.probe(ctx, berthNamespace, s)
	}
	return in, err
}

// findIdleRulesets looks beyond Berth's namespace only if it may.
func (c *Client) findIdleRulesets(ctx context.Context, in *assess.Installation) error {
	_, err := c.coreSource("configmaps").each(ctx, in.Namespace, "", func(object runtime.Object) error {
		if cm := object.(*corev1.ConfigMap); !isRuleset(cm) && cm.Labels[ruleset.ConfigMapLabel] != "false" && stemOfCopy(cm.Name) == "" && looksLikeRuleset(cm) {
			in.Unlabelled = append(in.Unlabelled, cm.Name)
		}
		return nil
	})
	if err != nil {
		return err
	}
	_, err = c.metadataSource(corev1.SchemeGroupVersion.WithResource("configmaps")).each(ctx, metav1.NamespaceAll, ruleset.ConfigMapLabel+"=true", func(object runtime.Object) error {
		if cm := object.(metav1.Object); cm.GetNamespace() != in.Namespace {
			in.Astray = append(in.Astray, simulate.Ref{Namespace: cm.GetNamespace(), Kind: "ConfigMap", Name: cm.GetName()})
		}
		return nil
	})
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

func (c *Client) findPolicies(ctx context.Context, in *assess.Installation) error {
	policies := c.builtInSource(admissionv1.SchemeGroupVersion.WithResource("validatingadmissionpolicies"))
	_, err := policies.each(ctx, metav1.NamespaceAll, "", func(object runtime.Object) error {
		if policy := object.(*admissionv1.ValidatingAdmissionPolicy); reserve.IsPolicyOf(policy, in.Namespace) {
			in.Policies = append(in.Policies, policy.DeepCopy())
		}
		return nil
	})
	return err
}

// looksLikeRuleset also holds for one with a mistake in it.
func looksLikeRuleset(cm *corev1.ConfigMap) bool {
	for _, text := range cm.Data {
		if strings.Contains(text, ruleset.APIVersion) && strings.Contains(text, ruleset.Kind) {
			return true
		}
	}
	return len(cm.BinaryData) > 0 && parseContent(cm.Name, cm).Err == nil
}
