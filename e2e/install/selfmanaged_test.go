package install_test

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	applycore "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"github.com/berth-k8s/berth/certs"
	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/tools"
)

const caSecret = name + "-ca"

func TestSelfManagedRotationLosesNothing(t *testing.T) {
	install(t, tools.Helm4, "--set", "certs.leafValidity=24s,certs.caValidity=42s")
	d := run(t)
	load := d.startTraffic()

	t.Log("The leaves and then the CA run out.")
	original := getSecret(t, caSecret).Data["ca.crt"]
	d.waitForAuthorityAfter(original)
	waitForBundles(t)
	leaves := map[string]bool{}
	load.mu.Lock()
	for _, leaf := range load.handshakes {
		if leaf.CheckSignatureFrom(parseCertificate(t, original)) == nil {
			leaves[leaf.SerialNumber.String()] = true
		}
	}
	load.mu.Unlock()
	assert.GreaterOrEqual(t, len(leaves), 4, "each replica renews its leaf under the first CA")

	t.Log("The key pair is half written.")
	secrets := cluster.Client.CoreV1().Secrets(berth.Namespace)
	secret := getSecret(t, caSecret)
	secret.Data["ca.key"], secret.ResourceVersion = secret.Data["ca.key"][:100], ""
	_, err := secrets.Update(t.Context(), secret, metav1.UpdateOptions{})
	require.NoError(t, err)
	d.waitForAuthorityAfter(secret.Data["ca.crt"])

	t.Log("The Secret is deleted, and the replicas restart during the rotation.")
	deleted := getSecret(t, caSecret).Data["ca.crt"]
	require.NoError(t, secrets.Delete(t.Context(), caSecret, metav1.DeleteOptions{}))
	d.roll()
	d.waitForAuthorityAfter(deleted)
	load.requireNoLoss()
}

// waitForAuthorityAfter waits until all replicas serve leaves of another CA than old.
func (d *deployment) waitForAuthorityAfter(old []byte) {
	d.t.Helper()
	d.waitForLeaves(func(leaf *x509.Certificate) error {
		secret, err := cluster.Client.CoreV1().Secrets(berth.Namespace).Get(d.t.Context(), caSecret, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if current := secret.Data["ca.crt"]; len(current) > 0 && !bytes.Equal(current, old) {
			return leaf.CheckSignatureFrom(parseCertificate(d.t, current))
		}
		return errors.New("there is no new CA")
	})
}

// waitForBundles waits until all three webhooks trust the Secret's CA alone.
func waitForBundles(t *testing.T) {
	t.Helper()
	eventually(t, func(ctx context.Context) error {
		mutating := registration(t)
		validating, err := cluster.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(ctx, name, metav1.GetOptions{})
		require.NoError(t, err)
		secret, err := cluster.Client.CoreV1().Secrets(berth.Namespace).Get(ctx, caSecret, metav1.GetOptions{})
		if err != nil {
			return err
		}
		want := secret.Data["ca.crt"]
		for _, got := range [][]byte{
			mutating.Webhooks[0].ClientConfig.CABundle, mutating.Webhooks[1].ClientConfig.CABundle, mutating.Webhooks[2].ClientConfig.CABundle,
			validating.Webhooks[0].ClientConfig.CABundle,
		} {
			if len(got) == 0 || !bytes.Equal(got, want) {
				return fmt.Errorf("a bundle is %q, want %q", got, want)
			}
		}
		return nil
	})
}

func blankBundles(t *testing.T) {
	t.Helper()
	patch := []byte(`[{"op":"remove","path":"/webhooks/0/clientConfig/caBundle"}]`)
	client := cluster.Client.AdmissionregistrationV1()
	_, err := client.MutatingWebhookConfigurations().Patch(t.Context(), name, types.JSONPatchType, patch, metav1.PatchOptions{})
	require.NoError(t, err)
	_, err = client.ValidatingWebhookConfigurations().Patch(t.Context(), name, types.JSONPatchType, patch, metav1.PatchOptions{})
	require.NoError(t, err)
	waitForBundles(t)
}

func TestBundleIsRepairedAfterAnUpgradeThatReplacesTheRegistration(t *testing.T) {
	r := install(t, tools.Helm3)
	d := run(t)
	before := registration(t)
	load := d.startTraffic()

	r.upgrade("--force")
	waitForBundles(t)
	assert.Equal(t, before.Generation+2, registration(t).Generation, "blanked once and repaired once")
	assert.Equal(t, before.Webhooks, registration(t).Webhooks)
	load.requireNoneMisplaced()
}

func TestReapplyingTheKustomizeBaseKeepsTheBundle(t *testing.T) {
	install(t, tools.Helm4)
	runManagers(t, 1)
	waitForBundles(t)
	base := objects(t, readFile(t, "../../deploy/kustomize/berth.yaml"))["MutatingWebhookConfiguration/berth"]
	manifest, err := base.MarshalJSON()
	require.NoError(t, err)

	// The answer to a dry run is what a repair could not have hidden.
	for _, how := range [][]string{{"--server-side=false"}, {"--server-side", "--field-manager=helm"}} {
		cmd, err := cluster.Command(t.Context(), tools.Kubectl, append([]string{
			"apply", "--dry-run=server", "-f", tempFile(t, string(manifest)), "-o", "jsonpath={.webhooks[0].clientConfig.caBundle}",
		}, how...)...)
		require.NoError(t, err)
		bundle, err := cmd.Output()
		require.NoError(t, err)
		assert.Equal(t, base64.StdEncoding.EncodeToString(getSecret(t, caSecret).Data["ca.crt"]), string(bundle), how)
	}
}

func TestReplicasThatStartTogetherAgreeOnOneCA(t *testing.T) {
	install(t, tools.Helm4)
	generation := registration(t).Generation
	managers, _ := runManagers(t, 8)

	for _, manager := range managers {
		eventually(t, func(context.Context) error {
			leaf, err := manager.GetCertificate(nil)
			if err != nil {
				return err
			}
			require.NoError(t, leaf.Leaf.CheckSignatureFrom(parseCertificate(t, getSecret(t, caSecret).Data["ca.crt"])))
			return nil
		})
	}
	waitForBundles(t)
	assert.Equal(t, generation+1, registration(t).Generation, "the bundle is written once")
}

func TestAnotherOwnersSecretIsLeftAlone(t *testing.T) {
	install(t, tools.Helm4)
	theirs := writeSecret(t, caSecret, map[string][]byte{"password": []byte("theirs")})
	managers, log := runManagers(t, 1)

	eventually(t, func(context.Context) error {
		if text, _ := os.ReadFile(log); !bytes.Contains(text, []byte("leaving Secret berth-system/berth-ca alone")) {
			return fmt.Errorf("the log does not name the cause: %s", text)
		}
		return nil
	})
	_, err := managers[0].GetCertificate(nil)
	require.Error(t, err)
	assert.Equal(t, theirs.ResourceVersion, getSecret(t, caSecret).ResourceVersion)
}

// runManagers runs them under the chart's ServiceAccount, and returns the path of their log.
func runManagers(t *testing.T, count int) ([]*certs.Manager, string) {
	t.Helper()
	kubeconfig, err := cluster.ServiceAccountKubeconfig(t.Context(), berth.Namespace, name)
	require.NoError(t, err)
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	require.NoError(t, err)

	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	var running sync.WaitGroup
	t.Cleanup(func() { running.Wait(); log.Close() })
	managers := make([]*certs.Manager, count)
	for i := range managers {
		managers[i], err = certs.New(config, certs.Options{
			Namespace: berth.Namespace, Service: name, Secret: caSecret, WebhookConfiguration: name,
			CAValidity: 24 * time.Hour, LeafValidity: time.Hour,
			Log: slog.New(slog.NewTextHandler(log, nil)),
		})
		require.NoError(t, err)
		running.Go(func() { managers[i].Run(t.Context()) })
	}
	return managers, log.Name()
}

func writeSecret(t *testing.T, name string, data map[string][]byte) *corev1.Secret {
	t.Helper()
	secret, err := cluster.Client.CoreV1().Secrets(berth.Namespace).Apply(t.Context(),
		applycore.Secret(name, berth.Namespace).WithData(data), metav1.ApplyOptions{FieldManager: "test", Force: true})
	require.NoError(t, err)
	return secret
}

func parseCertificate(t *testing.T, pem []byte) *x509.Certificate {
	t.Helper()
	certificates, err := cert.ParseCertsPEM(pem)
	require.NoError(t, err)
	return certificates[0]
}
