package serve

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/e2e/internal/berth"
)

func (r replica) validate(cm *corev1.ConfigMap) (*admissionv1.AdmissionResponse, error) {
	cm.APIVersion, cm.Kind, cm.Namespace = "v1", "ConfigMap", r.home
	return r.post("/validate", reviewOf("ConfigMap", r.home, mustJSON(cm), false))
}

func (s site) patchConfigMap(name, patch string) {
	s.t.Helper()
	_, err := cluster.Client.CoreV1().ConfigMaps(s.home).Patch(s.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	require.NoError(s.t, err)
}

func (s site) configMaps(selector string) []corev1.ConfigMap {
	s.t.Helper()
	list, err := cluster.Client.CoreV1().ConfigMaps(s.home).List(s.t.Context(), metav1.ListOptions{LabelSelector: selector})
	require.NoError(s.t, err)
	return list.Items
}

func TestEmptyingAConfigMapLosesNoRule(t *testing.T) {
	t.Parallel()
	s := newSite(t, "emptied")
	s.writeRules("main", poolRule("main", "db"))
	r := s.serve()
	s.comesToStore(poolRule("main", "db"))

	emptied := berth.RulesConfigMap("main", "")
	emptied.Data = nil
	response, err := r.validate(emptied)
	require.NoError(t, err)
	require.False(t, response.Allowed)
	assert.Contains(t, response.Result.Message, "data: is empty")

	s.patchConfigMap("main", `{"data": null}`)
	r.comesToReport(`berth_ruleset_valid{configmap="main"} 0`)
	assert.NoError(t, r.selects(s.pod(nil), "main=db"))
	assert.NoError(t, s.serve().selects(s.pod(nil), "main=db"))
}

func TestARestoredBackupKeepsItsLastGoodRules(t *testing.T) {
	t.Parallel()
	s := newSite(t, "backup")
	s.writeRules("main", poolRule("main", "db"))
	r := s.serve()
	s.comesToStore(poolRule("main", "db"))
	s.writeRules("main", "rules: [")
	backup := s.configMaps("")

	for name, test := range map[string]struct{ whileServing, withOwners bool }{
		"cold": {}, "owners": {withOwners: true}, "serving": {whileServing: true},
	} {
		target := newSite(t, "restored-"+name)
		if test.whileServing {
			r = target.serve()
		}
		// The copy comes first, as the harder order.
		for _, cm := range slices.Backward(backup) {
			cm.Namespace, cm.UID, cm.ResourceVersion = target.home, "", ""
			if !test.withOwners {
				cm.OwnerReferences = nil
			}
			_, err := cluster.Client.CoreV1().ConfigMaps(target.home).Create(t.Context(), &cm, metav1.CreateOptions{})
			require.NoError(t, err)
		}
		if !test.whileServing {
			r = target.serve()
		}
		r.comesToSelect(target.pod(nil), "main=db")
		target.eventually(func() error {
			if copies := target.configMaps("berth.dev/last-good"); len(copies) != 1 || copies[0].Name == backup[1].Name {
				return errors.New("the restored copy has not been replaced by one for the new UID")
			}
			return nil
		})
		target.comesToStore(poolRule("main", "db"))
	}
}

func TestALastGoodCopyThatLosesItsLabelIsRepaired(t *testing.T) {
	t.Parallel()
	s := newSite(t, "relabel")
	s.writeRules("main", poolRule("main", "db"))
	first := s.serve()
	s.comesToStore(poolRule("main", "db"))
	name := s.configMaps("berth.dev/last-good")[0].Name
	s.patchConfigMap(name, `{"metadata": {"labels": null}}`)
	s.comesToStore(poolRule("main", "db"))

	require.NoError(t, first.Stop())
	s.writeRules("main", "rules: [")
	s.patchConfigMap(name, `{"metadata": {"labels": null, "annotations": null}}`)
	require.NoError(t, s.serve().selects(s.pod(nil), "main=db"))
	s.comesToStore(poolRule("main", "db"))
}

func TestAFirstInstallWithInvalidRulesIsNotReady(t *testing.T) {
	t.Parallel()
	s := newSite(t, "first-invalid")
	s.writeRules("main", "rules: [")
	r := s.start("--kubeconfig=" + cluster.Kubeconfig)
	r.comesToBeUnready("every ruleset is invalid")
	require.ErrorContains(t, r.selects(s.pod(nil), ""), "503")
	assert.Contains(t, s.warnings(s.home, "main")[0].Message, "main/rules.yaml:")

	s.writeRules("main", poolRule("main", "db"))
	r.comesToReport("berth_ready 1")
	require.NoError(t, r.selects(s.pod(nil), "main=db"))
}
