package install_test

import (
	"context"
	"fmt"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/tools"
)

type access = authorizationv1.ResourceAttributes

func TestServiceAccountHasOnlyTheAccessThatItsValuesNeed(t *testing.T) {
	const admission = "admissionregistration.k8s.io"
	var (
		ownCA        = access{Verb: "update", Resource: "secrets", Namespace: berth.Namespace, Name: caSecret}
		ownWebhook   = access{Verb: "patch", Group: admission, Resource: "mutatingwebhookconfigurations", Name: name}
		helmReleases = access{Verb: "list", Group: "helm.toolkit.fluxcd.io", Resource: "helmreleases"}
	)
	r := install(t, tools.Helm4)
	requireAccess(t, true, ownCA, ownWebhook)
	requireAccess(t, false, helmReleases,
		access{Verb: "list", Resource: "secrets", Namespace: berth.Namespace},
		access{Verb: "create", Resource: "secrets", Namespace: berth.Namespace},
		access{Verb: "get", Resource: "secrets", Namespace: berth.Namespace, Name: "sh.helm.release.v1.berth.v1"},
		access{Verb: "get", Resource: "secrets", Namespace: tenant, Name: caSecret},
		access{Verb: "get", Resource: "configmaps", Namespace: tenant},
		access{Verb: "get", Resource: "pods", Namespace: tenant},
		access{Verb: "patch", Group: "apps", Resource: "deployments", Namespace: tenant},
		access{Verb: "patch", Group: admission, Resource: "mutatingwebhookconfigurations", Name: "another"},
		access{Verb: "create", Group: admission, Resource: "mutatingwebhookconfigurations"})

	_, ca := ownPair(t)
	r.upgrade(append(secretMode(t, ca), "--set", "cozystack=true")...)
	requireAccess(t, true, helmReleases)
	requireAccess(t, false, ownCA, ownWebhook)
}

func requireAccess(t *testing.T, want bool, requests ...access) {
	t.Helper()
	for _, request := range requests {
		eventually(t, func(ctx context.Context) error {
			review, err := cluster.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
				Spec: authorizationv1.SubjectAccessReviewSpec{User: "system:serviceaccount:berth-system:berth", ResourceAttributes: &request},
			}, metav1.CreateOptions{})
			if err == nil && review.Status.Allowed != want {
				return fmt.Errorf("allowed is %t for %+v", !want, request)
			}
			return err
		})
	}
}
