package install_test

import (
	"context"
	"crypto"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	cmv1 "github.com/cert-manager/cert-manager/pkg/apis/certmanager/v1"
	"github.com/cert-manager/cert-manager/pkg/util/pki"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/tools"
)

func TestCertManagerRenewalLosesNothing(t *testing.T) {
	useCluster(t)
	installCertManagerCRDs(t, cluster)
	r := install(t, tools.Helm4, "--set", "certs.mode=cert-manager")
	ca := getCertManagerObject[cmv1.Certificate](t, "certificates", name+"-issuer")
	leaf := getCertManagerObject[cmv1.Certificate](t, "certificates", name)
	writeSecret(t, ca.Spec.SecretName, issue(t, ca))
	writeSecret(t, leaf.Spec.SecretName, issue(t, leaf))
	injectCA(t)

	d := run(t)
	load := d.startTraffic()
	r.upgradeAndRollBack(d, load)

	t.Log("The leaf is renewed.")
	d.replacePair(load, leaf.Spec.SecretName, issue(t, leaf))

	t.Log("The CA is renewed. The injector is ahead of the kubelets, and then behind them.")
	for _, injectFirst := range []bool{true, false} {
		before := registration(t).Webhooks[0].ClientConfig.CABundle
		writeSecret(t, ca.Spec.SecretName, issue(t, ca))
		pair := issue(t, leaf)
		if injectFirst {
			renewed := getSecret(t, leaf.Spec.SecretName).Data
			renewed["ca.crt"] = pair["ca.crt"]
			writeSecret(t, leaf.Spec.SecretName, renewed)
			injectCA(t)
			load.flow()
		}
		d.replacePair(load, leaf.Spec.SecretName, pair)
		injectCA(t)
		assert.NotEqual(t, before, registration(t).Webhooks[0].ClientConfig.CABundle)
	}
	load.requireNoLoss()
}

func TestCertManagerStaysOutOfTheBinary(t *testing.T) {
	packages := goList(t, "-deps", "../../cmd/berth")
	assert.Contains(t, packages, "github.com/berth-k8s/berth/certs")
	assert.NotContains(t, packages, "github.com/cert-manager/")
}

func goList(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.Command("go", append([]string{"list"}, args...)...).Output()
	require.NoError(t, err)
	return strings.TrimSpace(string(output))
}

func installCertManagerCRDs(t *testing.T, cluster *controlplane.Cluster) {
	t.Helper()
	module := goList(t, "-m", "-f", "{{.Dir}}", "github.com/cert-manager/cert-manager")
	for _, resource := range []string{"certificates", "issuers"} {
		crd := readFile(t, filepath.Join(module, "deploy", "crds", "cert-manager.io_"+resource+".yaml"))
		require.NoError(t, cluster.Apply(t.Context(), "", crd))
	}
	eventually(t, func(context.Context) error {
		served, err := cluster.Client.Discovery().ServerResourcesForGroupVersion(cmv1.SchemeGroupVersion.String())
		if err == nil && len(served.APIResources) < 4 { // each has a status
			return errors.New("the CRDs are not served yet")
		}
		return err
	})
}

func getCertManagerObject[T any](t *testing.T, resource, name string) *T {
	t.Helper()
	stored, err := cluster.Dynamic.Resource(cmv1.SchemeGroupVersion.WithResource(resource)).
		Namespace(berth.Namespace).Get(t.Context(), name, metav1.GetOptions{})
	require.NoError(t, err)
	object := new(T)
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(stored.Object, object, true))
	return object
}

// issue returns a Certificate's Secret, made with the calls that cert-manager's
// self-signed and CA issuers make.
func issue(t *testing.T, certificate *cmv1.Certificate) map[string][]byte {
	t.Helper()
	key := privateKeyFor(t, certificate)
	csr, err := pki.GenerateCSR(certificate)
	require.NoError(t, err)
	der, err := pki.EncodeCSR(csr, key)
	require.NoError(t, err)
	template, err := pki.CertificateTemplateFromCertificateRequest(&cmv1.CertificateRequest{Spec: cmv1.CertificateRequestSpec{
		Request:  pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}),
		Duration: certificate.Spec.Duration, IsCA: certificate.Spec.IsCA, Usages: certificate.Spec.Usages,
	}})
	require.NoError(t, err)

	var issued pki.PEMBundle
	if issuer := getCertManagerObject[cmv1.Issuer](t, "issuers", certificate.Spec.IssuerRef.Name); issuer.Spec.SelfSigned != nil {
		issued.ChainPEM, _, err = pki.SignCertificate(template, template, key.Public(), key)
		issued.CAPEM = issued.ChainPEM
	} else {
		ca := getSecret(t, issuer.Spec.CA.SecretName).Data
		issued, err = pki.SignCSRTemplate([]*x509.Certificate{parseCertificate(t, ca["tls.crt"])}, parseKey(t, ca["tls.key"]), template)
	}
	require.NoError(t, err)
	keyPEM, err := pki.EncodePrivateKey(key, certificate.Spec.PrivateKey.Encoding)
	require.NoError(t, err)
	return map[string][]byte{"tls.crt": issued.ChainPEM, "tls.key": keyPEM, "ca.crt": issued.CAPEM}
}

func privateKeyFor(t *testing.T, certificate *cmv1.Certificate) crypto.Signer {
	t.Helper()
	secret, err := cluster.Client.CoreV1().Secrets(berth.Namespace).Get(t.Context(), certificate.Spec.SecretName, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) && certificate.Spec.PrivateKey.RotationPolicy == cmv1.RotationPolicyNever {
		require.NoError(t, err)
		return parseKey(t, secret.Data["tls.key"])
	}
	key, err := pki.GeneratePrivateKeyForCertificate(certificate)
	require.NoError(t, err)
	return key
}

func parseKey(t *testing.T, pem []byte) crypto.Signer {
	t.Helper()
	key, err := pki.DecodePrivateKeyBytes(pem)
	require.NoError(t, err)
	return key
}

// injectCA does what cert-manager's injector does for both configurations.
func injectCA(t *testing.T) {
	t.Helper()
	for _, resource := range []string{"mutatingwebhookconfigurations", "validatingwebhookconfigurations"} {
		client := cluster.Dynamic.Resource(admissionv1.SchemeGroupVersion.WithResource(resource))
		config, err := client.Get(t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
		source, ok := strings.CutPrefix(config.GetAnnotations()[cmv1.WantInjectAnnotation], berth.Namespace+"/")
		require.True(t, ok, "annotations: %v", config.GetAnnotations())
		ca := getSecret(t, getCertManagerObject[cmv1.Certificate](t, "certificates", source).Spec.SecretName).Data["ca.crt"]
		for _, webhook := range config.Object["webhooks"].([]any) {
			require.NoError(t, unstructured.SetNestedField(webhook.(map[string]any), base64.StdEncoding.EncodeToString(ca), "clientConfig", "caBundle"))
		}
		_, err = client.Update(t.Context(), config, metav1.UpdateOptions{FieldManager: "cert-manager-cainjector"})
		require.NoError(t, err)
	}
}
