package berth

import (
	"context"
	_ "embed"
	"encoding/base64"
	"errors"
	"strings"
	"text/template"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

//go:embed webhooks.yaml
var webhooks string

// A Registration chooses how the API server calls Berth. The zero value is the default installation.
type Registration struct {
	// AllNamespaces goes with --namespaces=all.
	AllNamespaces bool
	// FailOpen admits pods while Berth is down.
	FailOpen bool
}

// Register points the cluster's webhook configurations, both named berth, at this server.
// It returns once the API server calls both.
func (s *Server) Register(ctx context.Context, registration Registration) error {
	parsed, err := template.New("webhooks").Parse(webhooks)
	if err != nil {
		return err
	}
	var manifests strings.Builder
	err = parsed.Execute(&manifests, struct {
		Registration
		Namespace, URL, CABundle string
	}{registration, Namespace, s.URL, base64.StdEncoding.EncodeToString(s.CABundle)})
	if err != nil {
		return err
	}
	if err := s.cluster.Apply(ctx, "", manifests.String()); err != nil {
		return err
	}
	err = s.WaitReady(ctx, func(ctx context.Context) error {
		_, err := s.cluster.Client.CoreV1().ConfigMaps(Namespace).Create(ctx, RulesConfigMap("invalid", "not a ruleset"), dryRun)
		var refusal apierrors.APIStatus
		if errors.As(err, &refusal) && strings.Contains(refusal.Status().Message, "denied the request") {
			return nil
		}
		return errors.Join(errors.New("/validate does not refuse an invalid ruleset"), err)
	})
	if err != nil {
		return err
	}
	return Sync(ctx, s.cluster)
}

var dryRun = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
