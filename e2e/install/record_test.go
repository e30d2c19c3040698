package install_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/pkg/kube"
)

// idleWorkloads are the kinds whose stored record vouches for their pods', as
// specs that make no pod. Each takes its template.
var idleWorkloads = map[string]string{
	kube.KindDeployment:  "{replicas: 0, selector: {matchLabels: {app: idle}}, template: %s}",
	kube.KindStatefulSet: "{replicas: 0, selector: {matchLabels: {app: idle}}, template: %s}",
	kube.KindCronJob:     "{suspend: true, schedule: '@daily', jobTemplate: {spec: {template: %s}}}",
}

func idleWorkload(kind, metadata, annotations string) string {
	spec := "containers: [{name: app, image: example.invalid/app}]"
	if kind == kube.KindCronJob {
		spec += ", restartPolicy: Never"
	}
	template := fmt.Sprintf("{metadata: {labels: {app: idle}, annotations: {%s}}, spec: {%s}}", annotations, spec)
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {%s}\nspec: "+idleWorkloads[kind], kube.KindNamed(kind).APIVersion(), kind, metadata, template)
}

// storeRecordedWorkloads must run before Berth is installed.
func storeRecordedWorkloads(t *testing.T) {
	t.Helper()
	// The garbage collector leaves alone what an unknown kind owns.
	const owned = "name: recorded, ownerReferences: [{apiVersion: example.com/v1, kind: Operator, name: a, uid: a, controller: true}]"
	for kind := range idleWorkloads {
		require.NoError(t, cluster.Apply(t.Context(), tenant, idleWorkload(kind, owned, "berth.dev/record: stored")))
		t.Cleanup(func() {
			workloads := cluster.Dynamic.Resource(kube.KindNamed(kind).Resource).Namespace(tenant)
			assert.NoError(t, workloads.Delete(context.Background(), "recorded", metav1.DeleteOptions{}))
			assert.NoError(t, workloads.Delete(context.Background(), "plain", metav1.DeleteOptions{}))
		})
	}
}

// onlyANewRecordWaits runs while Berth is down.
func onlyANewRecordWaits(t *testing.T) {
	const refusal = `failed calling webhook "records.berth.dev"`
	ctx := t.Context()
	for name := range idleWorkloads {
		forged := idleWorkload(name, "name: plain", "berth.dev/record: forged")
		assert.ErrorContains(t, cluster.Apply(ctx, tenant, forged), refusal, "creating a %s", name)
		require.NoError(t, cluster.Apply(ctx, tenant, idleWorkload(name, "name: plain", "")))
		assert.ErrorContains(t, cluster.Apply(ctx, tenant, forged), refusal, "adding a record to a %s", name)

		kind := kube.KindNamed(name)
		annotations := "/" + strings.Join(kind.TemplatePath(), "/") + "/metadata/annotations"
		for operation, waits := range map[string]bool{
			`"op":"add","path":"` + annotations + `/berth.dev~1record","value":"forged"`: true,
			`"op":"remove","path":"/metadata/ownerReferences"`:                           true,
			`"op":"add","path":"` + annotations + `/restarted","value":"now"`:            false,
			`"op":"remove","path":"` + annotations + `"`:                                 false,
			`"op":"add","path":"/metadata/labels","value":{"a":"b"}`:                     false,
		} {
			_, err := cluster.Dynamic.Resource(kind.Resource).Namespace(tenant).
				Patch(ctx, "recorded", types.JSONPatchType, []byte("[{"+operation+"}]"), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
			if waits {
				assert.ErrorContains(t, err, refusal, "%s: %s", name, operation)
			} else {
				assert.NoError(t, err, "%s: %s", name, operation)
			}
		}
	}
}
