package operate

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func (s *stage) page(name string) string {
	text, err := os.ReadFile("../../docs/" + name)
	require.NoError(s, err)
	return string(text)
}

func blocks(page, language string) (found []string) {
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllStringSubmatch(page, -1) {
		found = append(found, match[1])
	}
	return found
}

// grant gives a user with the stage's name the roles on some pages, and returns the flag to act as that user.
func (s *stage) grant(pages ...string) string {
	for _, page := range pages {
		_, rights, _ := strings.Cut(s.page(page), "## Rights")
		for manifest := range strings.SplitSeq(blocks(rights, "yaml")[0], "---\n") {
			s.grantRole(manifest)
		}
	}
	return "--as=" + s.name
}

func (s *stage) grantRole(manifest string) {
	var role rbacv1.Role
	require.NoError(s, yaml.UnmarshalStrict([]byte(manifest), &role))
	if role.Namespace == "" && role.Kind == "Role" {
		role.Namespace = s.name
	}
	s.apply(manifest, fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: %[1]sBinding, metadata: {name: %[2]s-%[3]s, namespace: %[4]q},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %[1]s, name: %[3]s}, subjects: [{kind: User, name: %[2]s}]}`, role.Kind, s.name, role.Name, role.Namespace))
	rule := role.Rules[0]
	s.eventually(func() error {
		review, err := cluster.Client.AuthorizationV1().SubjectAccessReviews().Create(s.Context(), &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: s.name, ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: role.Namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: rule.Resources[0]},
		}}, metav1.CreateOptions{})
		if err == nil && !review.Status.Allowed {
			err = errors.New("the role is not in force yet")
		}
		return err
	})
}

func TestTheDocumentedRightsAreEnoughAndAMissingOneIsNamed(t *testing.T) {
	t.Parallel()
	s, w := changePool(t, "rights", "web", 2, workload{name: "web", replicas: 2}.deployment())
	for _, command := range []string{"list", "status", "drill", "rebalance"} {
		got := s.run(command, "--as=nobody")
		assert.Equal(t, 1, got.Code)
		assert.Regexp(t, `cannot list resource "(configmaps|pods)"`, got.Stderr, command)
	}

	user := s.grant("snapshot.md")
	for _, command := range []string{"list", "drill", "rebalance"} {
		got := s.run(command, user)
		assert.NotContains(t, got.Stderr, "warning", command)
		assert.Contains(t, got.Stdout, "in namespace rights", command)
	}
	assert.Contains(t, s.wantStatus("NotChecked", user), `cannot create resource "pods"`)
	assert.Contains(t, s.run("rebalance", "--execute", user).Stderr, `cannot get resource "leases"`)

	s.grant("status.md")
	s.wantStatus("", user)
	_, rights, _ := strings.Cut(s.page("rebalance.md"), "## Rights")
	s.grantRole(strings.Split(blocks(rights, "yaml")[0], "---\n")[1])
	assert.Contains(t, s.run("rebalance", "--execute", user).Stdout, `cannot create resource "pods/eviction"`)
	assert.Empty(t, w.check(map[string]int{"web": 2}))
}

func TestEachFlagIsOnItsPage(t *testing.T) {
	t.Parallel()
	s := &stage{T: t}
	for command, page := range map[string]string{"status": "status.md", "drill": "drill.md", "rebalance": "rebalance.md"} {
		_, own, _ := strings.Cut(s.page("cli.md"), "## Reading a cluster")
		shared, _, _ := strings.Cut(own, "\n## ")
		flags := regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[a-z-]+)`).FindAllStringSubmatch(s.run(command, "--help").Stdout, -1)
		require.NotEmpty(t, flags)
		for _, flag := range flags {
			assert.Contains(t, s.page(page)+shared+"`--help", "`"+flag[1], command)
		}
	}
}
