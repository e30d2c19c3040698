package controlplane

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/berth-k8s/berth/e2e/internal/process"
)

const (
	adminUser             = "admin"
	schedulerUser         = "system:kube-scheduler"
	controllerManagerUser = "system:kube-controller-manager"

	servingCertFile = "apiserver.crt"
	servingKeyFile  = "apiserver.key"
	signingKeyFile  = "service-accounts.key"
	tokensFile      = "tokens.csv"
)

type credentials struct {
	caBundle []byte
	tokens   map[string]string // by user
}

func (c *Cluster) path(file string) string { return filepath.Join(c.Dir, file) }

func (c *Cluster) createCredentials() error {
	servingCert, servingKey, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return err
	}
	signingKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	c.credentials = credentials{caBundle: servingCert, tokens: map[string]string{}}
	var tokens []byte
	for user, group := range map[string]string{
		adminUser: "system:masters", schedulerUser: "system:authenticated", controllerManagerUser: "system:authenticated",
	} {
		c.credentials.tokens[user] = rand.Text()
		tokens = fmt.Appendf(tokens, "%s,%s,%s,%s\n", c.credentials.tokens[user], user, user, group)
	}
	for file, content := range map[string][]byte{
		servingCertFile: servingCert, servingKeyFile: servingKey, signingKeyFile: signingKey, tokensFile: tokens,
	} {
		if err := os.WriteFile(c.path(file), content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) createClients(context.Context) (err error) {
	if c.address, err = process.FreeAddress(); err != nil {
		return err
	}
	if err := c.createCredentials(); err != nil {
		return err
	}
	token := c.credentials.tokens[adminUser]
	if c.Kubeconfig, err = c.writeKubeconfig(adminUser, token); err != nil {
		return err
	}
	c.Config = &rest.Config{
		Host: "https://" + c.address, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: c.credentials.caBundle},
		QPS: -1, WarningHandler: rest.NoWarnings{},
	}
	if c.Client, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	c.Dynamic, err = dynamic.NewForConfig(c.Config)
	return err
}

// ServiceAccountKubeconfig returns the path of a kubeconfig for an existing ServiceAccount.
func (c *Cluster) ServiceAccountKubeconfig(ctx context.Context, namespace, name string) (string, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(7 * 24 * 3600))}}
	issued, err := c.Client.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, name, request, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("a token for ServiceAccount %s/%s: %w", namespace, name, err)
	}
	return c.writeKubeconfig(namespace+"."+name, issued.Status.Token)
}

func (c *Cluster) writeKubeconfig(user, token string) (string, error) {
	const name = "berth-local"
	path := c.path(user + ".kubeconfig")
	return path, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: "https://" + c.address, CertificateAuthorityData: c.credentials.caBundle}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{user: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: user}},
		CurrentContext: name,
	}, path)
}
