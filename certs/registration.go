package certs

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// registration is a mutating or a validating webhook configuration. The two
// kinds are alike in all that is needed here.
type registration struct {
	client         rest.Interface
	resource, name string
	service        types.NamespacedName
}

func newRegistrations(client rest.Interface, o Options) []registration {
	service := types.NamespacedName{Namespace: o.Namespace, Name: o.Service}
	return []registration{
		{client, "mutatingwebhookconfigurations", o.WebhookConfiguration, service},
		{client, "validatingwebhookconfigurations", o.WebhookConfiguration, service},
	}
}

// webhooks are the entries of one configuration that call our Service.
type webhooks struct {
	resourceVersion string
	entries         []webhook
}

type webhook struct {
	index  int
	bundle []byte
}

func (w webhooks) bundles() []byte {
	var all []byte
	for _, entry := range w.entries {
		all = append(append(all, entry.bundle...), '\n')
	}
	return all
}

// read finds no webhooks in an absent configuration: deleting it is how an
// admin switches the webhook off, and an install may create it after the pods.
func (r registration) read(ctx context.Context) (webhooks, error) {
	result := r.client.Get().Resource(r.resource).Name(r.name).SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	if err := result.Error(); apierrors.IsNotFound(err) {
		return webhooks{}, nil
	} else if err != nil {
		return webhooks{}, fmt.Errorf("reading %s/%s: %w", r.resource, r.name, err)
	}
	body, _ := result.Raw() // its error is the one above, less the server's message
	var config struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Webhooks []struct {
			ClientConfig admissionv1.WebhookClientConfig `json:"clientConfig"`
		} `json:"webhooks"`
	}
	if err := json.Unmarshal(body, &config); err != nil {
		return webhooks{}, fmt.Errorf("decoding %s/%s: %w", r.resource, r.name, err)
	}
	found := webhooks{resourceVersion: config.Metadata.ResourceVersion}
	for i, hook := range config.Webhooks {
		if s := hook.ClientConfig.Service; s != nil && s.Namespace == r.service.Namespace && s.Name == r.service.Name {
			found.entries = append(found.entries, webhook{index: i, bundle: hook.ClientConfig.CABundle})
		}
	}
	return found, nil
}

// inject sets bundle where it differs, and conflicts if the configuration
// changed since it was read. A patch keeps fields newer than our types, and
// makes Berth the manager of caBundle alone, so an apply never conflicts.
func (r registration) inject(ctx context.Context, found webhooks, bundle []byte) (bool, error) {
	var operations []byte
	for _, entry := range found.entries {
		if !bytes.Equal(entry.bundle, bundle) {
			operations = fmt.Appendf(operations, `,{"op":"add","path":"/webhooks/%d/clientConfig/caBundle","value":%q}`,
				entry.index, base64.StdEncoding.EncodeToString(bundle))
		}
	}
	if operations == nil {
		return false, nil
	}
	patch := fmt.Appendf(nil, `[{"op":"replace","path":"/metadata/resourceVersion","value":%q}%s]`, found.resourceVersion, operations)
	err := r.client.Patch(types.JSONPatchType).Resource(r.resource).Name(r.name).
		Param("fieldManager", fieldManager).Body(patch).Do(ctx).Error()
	if err != nil {
		return false, fmt.Errorf("injecting the CA bundle into %s/%s: %w", r.resource, r.name, err)
	}
	return true, nil
}

func (r registration) watch(ctx context.Context) (watch.Interface, error) {
	return r.client.Get().Resource(r.resource).
		Param("watch", "true").Param("fieldSelector", "metadata.name="+r.name).Watch(ctx)
}
