package placement_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/tools"
)

func TestABadSettingOnAWorkloadIsRefusedWithTheChoices(t *testing.T) {
	s := newScenario(t)
	s.setRules(`
rules: []
profiles:
  - {name: $NS-open, allow: {namespaces: $NS}, nodeSelector: {pool: open}}
  - {name: $NS-closed, allow: {namespaces: elsewhere}, nodeSelector: {pool: closed}}`)
	for _, test := range []struct {
		name, key, value string
		want             []string
	}{
		{"misspelt preset", policyKey, "spreadAcrosZones", []string{"spreadAcrosZones", "spreadAcrossZones", "onePerNode"}},
		{"two presets of a level", policyKey, "singleZone,spreadAcrossZones", []string{"singleZone", "spreadAcrossZones"}},
		{"misspelt key", "berth.dev/topology-polcy", "singleZone", []string{"topology-polcy", "topology-policy"}},
		{"unknown profile", profileKey, "absent", []string{"absent", s.ns + "-open"}},
		{"forbidden profile", profileKey, s.ns + "-closed", []string{s.ns + "-closed", s.ns + "-open"}},
		{"selector without a value", selectKey, "disktype", []string{selectKey, "disktype"}},
	} {
		s.run(test.name, func(s scenario) {
			onWorkload, onTemplate := newDeployment("web", 0, set{test.key: test.value}), newStatefulSet("db", 0, "none")
			onTemplate.Spec.Template.Annotations = onWorkload.Annotations
			for _, want := range test.want {
				assert.ErrorContains(s, s.tryCreate(onWorkload), want)
				assert.ErrorContains(s, s.tryCreate(onTemplate), want)
			}
		})
	}

	s.create(newDeployment("web", 0, set{profileKey: s.ns + "-open"}))
	assert.ErrorContains(t, s.tryCreate(newDeployment("web", 0, set{profileKey: "absent"})), "absent", "on update too")
}

func TestDeletingAProfileBlocksNeitherRolloutNorDeletion(t *testing.T) {
	s := newScenario(t)
	s.addNamedPools("usual", "chosen")
	const rules = "rules: [{name: $NS, match: {namespaces: $NS}, nodeSelector: {pool: usual}}]\n"
	s.setRules(rules + "profiles: [{name: $NS, allow: {namespaces: $NS}, nodeSelector: {pool: chosen}}]")
	web := newDeployment("web", 2, set{profileKey: s.ns})
	web.Spec.Template.Annotations = web.Annotations
	s.create(web)
	assert.Equal(t, "chosen", s.on("pool", s.bound("app=web", 2)...))

	s.setRules(rules)
	s.roll("web", 2)
	assert.Equal(t, "usual", s.on("pool", s.bound("app=web", 2)...))
	s.waitEvent("web", s.ns)

	// Foreground deletion ends with an update that removes a finalizer.
	deployments := cluster.Client.AppsV1().Deployments(s.ns)
	require.NoError(t, deployments.Delete(t.Context(), "web", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)}))
	s.eventually(func(ctx context.Context) error {
		if _, err := deployments.Get(ctx, "web", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return errors.Join(errors.New("the Deployment is still there"), err)
		}
		return nil
	})
}

func (s scenario) kubectl(stdin string, args ...string) {
	s.Helper()
	cmd, err := cluster.Command(s.Context(), tools.Kubectl, append(args, "--namespace="+s.ns)...)
	require.NoError(s, err)
	cmd.Stdin = strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	require.NoError(s, err, "%s", output)
}

func (s scenario) setTemplateRule(pool string) {
	s.Helper()
	s.setRules(fmt.Sprintf(`
rules:
  - name: $NS
    match: {namespaces: $NS}
    target: template
    nodeSelector: {pool: %[1]s, only-%[1]s: "yes"}
    tolerations: [{key: %[1]s, operator: Exists}]
    topologyPolicy: onePerNode`, pool))
}

func (s scenario) addTemplatePools() {
	s.Helper()
	s.addPools(
		pool{Name: "old", Zones: oneZone, PerZone: 2, Labels: set{"only-old": "yes"}, Taints: taint("old")},
		pool{Name: "new", Zones: oneZone, PerZone: 2, Labels: set{"only-new": "yes"}, Taints: taint("new")})
}

func TestATemplateRuleStartsNoRolloutAndArrivesWithTheNextOne(t *testing.T) {
	t.Parallel()
	const manifest = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, image: "web:1"}]
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{key: own, operator: Exists}]`
	for name, flags := range map[string][]string{"client-side": {"apply"}, "server-side": {"apply", "--server-side"}, "replace": {"replace"}} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t)
			s.addTemplatePools()
			write := func(manifest string, flags ...string) {
				s.kubectl(manifest, append(flags, "--validate=false", "--filename=-")...)
				s.rolledOut("web")
			}
			assertPlaced := func(pool string, revisions int) {
				spec := s.template("deployments", "web").Spec
				assert.Equal(t, set{corev1.LabelOSStable: "linux", "pool": pool, "only-" + pool: "yes"}, spec.NodeSelector)
				assert.ElementsMatch(t, []string{"own", pool}, tolerationKeys(&spec))
				pods := s.bound("app=web", 2)
				assert.Equal(t, pool, s.on("pool", pods...))
				assert.Equal(t, []int{1, 1}, s.spread(nodeKey, pods...))
				assert.Equal(t, revisions, s.replicaSets())
			}

			s.setTemplateRule("old")
			if name == "replace" {
				write(manifest, "create")
			} else {
				write(manifest, flags...)
			}
			assertPlaced("old", 1)
			write(manifest, flags...)
			assertPlaced("old", 1)

			s.setTemplateRule("new")
			write(manifest, flags...)
			require.NoError(t, s.patch("deployments", "web", `{"metadata":{"labels":{"touched":"yes"}}}`))
			s.rolledOut("web")
			assertPlaced("old", 1)

			write(strings.Replace(manifest, "web:1", "web:2", 1), flags...)
			assertPlaced("new", 2)

			// Two replicas on two nodes, and an edit that sends Berth's own output back.
			require.NoError(t, s.patch("deployments", "web", `{"spec":{"template":{"spec":{"containers":[{"name":"web","image":"web:3"}]}}}}`))
			s.rolledOut("web")
			assertPlaced("new", 3)
		})
	}
}

func TestManagedWorkloadsAndJobsKeepTheirTemplatesAndTheirPodsArePlaced(t *testing.T) {
	s := newScenario(t)
	s.addTemplatePools()
	s.setTemplateRule("old")
	typo := set{policyKey: "spreadAcrosZones"}

	reconciled := newDeployment("reconciled", 1, typo)
	reconciled.Spec.Template.Labels = set{"app": "reconciled", "application": "db-connection-pooler", "cluster-name": "orders"}
	s.create(reconciled)

	owner, err := cluster.Client.CoreV1().ConfigMaps(s.ns).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "owner"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	owned := newDeployment("owned", 1, typo)
	owned.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ConfigMap"))}
	s.create(owned)

	for _, name := range []string{"reconciled", "owned"} {
		template := s.template("deployments", name)
		assert.Empty(t, template.Spec.NodeSelector, name)
		assert.Empty(t, template.Annotations, name)
		assert.Equal(t, "old", s.on("pool", s.bound("app="+name, 1)...), name)
	}

	// A Job's template is immutable, so a second apply would fail had Berth changed it.
	job := newPod("", "job", nil)
	job.Spec.RestartPolicy = corev1.RestartPolicyNever
	job.Spec.Tolerations = []corev1.Toleration{{Key: "own", Operator: corev1.TolerationOpExists}}
	s.runJob("job", job)
	s.runJob("job", job)
	assert.Equal(t, "old", s.on("pool", s.bound("app=job", 1)...))
}

func TestADaemonSetTakesOnlyEnforcedRulesAndThoseThatNameIt(t *testing.T) {
	s := newScenario(t)
	s.addPools(pool{Name: "tenant", Zones: threeZones}, pool{Name: "other", Zones: oneZone})
	s.setRules(`
rules:
  - {name: $NS-pods, match: {namespaces: $NS}, nodeSelector: {pool: absent}}
  - {name: $NS-named, match: {namespaces: $NS, kinds: DaemonSet, application: named}, nodeSelector: {pool: other}}
  - {name: $NS-enforced, enforce: true, match: {namespaces: $NS, application: enforced}, nodeSelector: {pool: tenant}}`)
	for name, want := range map[string]map[string]int{
		"plain": {"tenant": 3, "other": 1}, "named": {"other": 1}, "enforced": {"tenant": 3},
	} {
		template := newTemplate(name)
		template.Spec.NodeSelector = set{siteKey: s.ns}
		s.create(&appsv1.DaemonSet{
			TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DaemonSet"},
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template},
		})
		assert.Equal(t, want, s.tally("pool", s.bound("app="+name, want["tenant"]+want["other"])...), name)
	}
}

// It runs alone, so as not to keep the other tests' pods waiting in the scheduler's queue.
func TestAThousandPodsOfAHundredNewWorkloadsAreAllPlaced(t *testing.T) {
	const workloads, replicas = 100, 10
	s := newSerialScenario(t)
	s.addPools(pool{Name: "p0", Zones: threeZones[:2]}, pool{Name: "p1", Zones: threeZones[:2]})

	failures := make(chan error, workloads)
	for i := range workloads {
		web := newDeployment(fmt.Sprint("web-", i), replicas, set{selectKey: fmt.Sprint("pool=p", i%2), policyKey: "spreadAcrossZones"})
		go func() {
			_, err := cluster.Client.AppsV1().Deployments(s.ns).Create(t.Context(), web, metav1.CreateOptions{})
			failures <- err
		}()
	}
	for range workloads {
		require.NoError(t, <-failures)
	}
	for i := range workloads {
		s.rolledOut(fmt.Sprint("web-", i))
	}

	got, want := map[string]int{}, map[string]int{}
	for _, pod := range s.bound("", workloads*replicas) {
		got[pod.Labels["app"]+" on "+pod.Spec.NodeName]++
	}
	for i := range workloads {
		for _, zone := range threeZones[:2] {
			want[fmt.Sprintf("web-%d on %s-p%d-%s1", i, s.ns, i%2, zone)] = replicas / 2
		}
	}
	assert.Equal(t, want, got)

	refusals, err := cluster.Client.CoreV1().Events(s.ns).List(t.Context(), metav1.ListOptions{FieldSelector: "reason=FailedCreate"})
	require.NoError(t, err)
	for _, refusal := range refusals.Items {
		assert.Contains(t, refusal.Message, context.DeadlineExceeded.Error(), "only a live read that a busy machine holds up may fail a review")
	}
}
