package cluster

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/util/cert"

	"github.com/berth-k8s/berth/pkg/assess"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// probeKey is no setting, so Berth warns of it. A warning comes back even if a quota or a policy then refuses the pod.
const probeKey = kube.KeyPrefix + "status-probe"

// maxProbes bounds the namespaces that are tried, where the caller may not create pods in the first.
const maxProbes = 10

func (c *Client) probe(ctx context.Context, berthNamespace string, s *simulate.Snapshot) (p assess.Probe, err error) {
	namespaces, err := assess.TakingPart(ctx, s)
	namespaces = slices.DeleteFunc(namespaces, func(name string) bool { return !s.Webhook.Namespaces.Matches(s.Namespaces[name]) })
	for _, namespace := range namespaces[:min(len(namespaces), maxProbes)] {
		if p = c.probeIn(ctx, namespace); p.Outcome != assess.NotSent {
			break
		}
	}
	// An API server that fails open keeps the cause to itself.
	if p.Outcome == assess.Unanswered || p.Outcome == assess.NotSent {
		if distrust := c.verifyCertificate(ctx, berthNamespace, s.Webhook.Configuration); distrust != nil {
			p.Outcome, p.Detail = assess.Untrusted, distrust.Error()
		}
	}
	return p, err
}

func (c *Client) probeIn(ctx context.Context, namespace string) assess.Probe {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "berth-status-", Annotations: map[string]string{probeKey: "true"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "probe", Image: "example.invalid/probe"}}},
	}
	result := c.core.RESTClient().Post().Namespace(namespace).Resource("pods").Param("dryRun", metav1.DryRunAll).Body(pod).Do(ctx)
	p := assess.Probe{Outcome: assess.Unanswered, Namespace: namespace}
	if err := result.Error(); err != nil {
		p.Outcome, p.Detail = assess.NotSent, err.Error()
	}
	_, distrust, untrusted := strings.Cut(p.Detail, "x509: ")
	switch {
	case slices.ContainsFunc(result.Warnings(), func(w utilnet.WarningHeader) bool { return strings.Contains(w.Text, probeKey) }):
		p.Outcome = assess.Answered
	case !IsCallFailure(result.Error()):
	case untrusted:
		p.Outcome, p.Detail = assess.Untrusted, "x509: "+distrust
	default:
		p.Outcome = assess.CallFailed
	}
	return p
}

// IsCallFailure reports whether the API server refused a pod because its call to Berth failed. Only the message tells.
func IsCallFailure(err error) bool {
	if err == nil {
		return false
	}
	_, rest, _ := strings.Cut(err.Error(), `failed calling webhook "`)
	name, _, _ := strings.Cut(rest, `"`)
	return strings.HasSuffix(name, ".berth.dev")
}

// verifyCertificate returns why the API server would not trust Berth. It returns nil if the certificate is out of the caller's reach.
func (c *Client) verifyCertificate(ctx context.Context, berthNamespace, configuration string) error {
	object, _ := c.builtInSource(mutatingConfigurations).get(ctx, "", configuration)
	registered, _ := object.(*admissionv1.MutatingWebhookConfiguration)
	if registered == nil {
		return nil
	}
	i := slices.IndexFunc(registered.Webhooks, func(hook admissionv1.MutatingWebhook) bool { return placesPods(&hook, berthNamespace) })
	if i < 0 {
		return nil
	}
	target := &registered.Webhooks[i].ClientConfig
	roots, _ := cert.NewPoolFromBytes(target.CABundle) // Nil stands for the system's, as it does for the API server.
	if target.URL != nil {
		return verifyServer(ctx, *target.URL, roots)
	}
	chain := c.storedCertificate(ctx, berthNamespace)
	if len(chain) == 0 {
		return nil
	}
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if !chain[0].IsCA {
		options.DNSName = target.Service.Name + "." + target.Service.Namespace + ".svc"
	}
	_, err := chain[0].Verify(options)
	return err
}

const handshakeTimeout = 5 * time.Second

// verifyServer only shakes hands.
func verifyServer(ctx context.Context, address string, roots *x509.CertPool) error {
	parsed, _ := url.Parse(address) // The API server has checked it.
	if parsed.Port() == "" {
		parsed.Host += ":443"
	}
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: handshakeTimeout}, Config: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}}
	connection, err := dialer.DialContext(ctx, "tcp", parsed.Host)
	if err == nil {
		connection.Close()
	}
	if refusal, found := errors.AsType[*tls.CertificateVerificationError](err); found {
		return refusal.Err
	}
	return nil
}

// storedCertificate returns the chain that the chart's Deployment mounts, or else the CA that Berth keeps for itself.
func (c *Client) storedCertificate(ctx context.Context, berthNamespace string) []*x509.Certificate {
	spec, args, _ := c.serving(ctx, berthNamespace)
	if spec == nil {
		return nil
	}
	name, key := "", corev1.TLSCertKey
	for i := range spec.Volumes {
		if v := &spec.Volumes[i]; v.Name == "tls" && v.Secret != nil {
			name = v.Secret.SecretName
		}
	}
	for _, arg := range args {
		if authority, found := strings.CutPrefix(arg, "--ca-secret="); found {
			name, key = authority, "ca.crt"
		}
	}
	secret, err := c.core.Secrets(berthNamespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil
	}
	chain, _ := cert.ParseCertsPEM(secret.Data[key])
	return chain
}
