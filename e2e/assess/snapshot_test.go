package assess

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/process"
	"github.com/berth-k8s/berth/e2e/internal/tools"
)

// vault has the word hunter2 wherever a secret could be.
const vault = `
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations: {kubectl.kubernetes.io/last-applied-configuration: hunter2, berth.dev/node-selector: kubernetes.io/os=linux}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {hunter2: hunter2, karpenter.sh/do-not-disrupt: "true"}}
    spec:
      imagePullSecrets: [{name: hunter2}]
      hostAliases: [{ip: 127.0.0.1, hostnames: [hunter2]}]
      initContainers: [{name: init, image: example.invalid/init, args: [hunter2]}]
      containers:
        - name: main
          image: example.invalid/web
          command: [hunter2]
          env: [{name: hunter2, value: hunter2}]
          ports: [{containerPort: 80, hostPort: 8080}]
          resources: {requests: {cpu: 40}}
          readinessProbe: {httpGet: {port: 80, httpHeaders: [{name: Authorization, value: hunter2}]}}
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: agent, hostPath: {path: /run/hunter2, type: Socket}}
        - {name: keys, secret: {secretName: hunter2}}
        - {name: inline, csi: {driver: example.invalid, volumeAttributes: {password: hunter2}}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: "0 0 1 1 *"
  jobTemplate:
    metadata: {annotations: {note: hunter2}}
    spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: example.invalid/job, args: [hunter2]}]}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 2, selector: {matchLabels: {app: web}}}
---
apiVersion: v1
kind: Pod
metadata: {name: huge}
spec: {containers: [{name: main, image: example.invalid/app, resources: {requests: {cpu: 100}}}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: orders-1
  labels:
    {app: orders, cnpg.io/cluster: orders, cnpg.io/podRole: instance, cnpg.io/instanceName: orders-1,
     apps.cozystack.io/application.group: apps.cozystack.io, apps.cozystack.io/application.kind: Postgres, apps.cozystack.io/application.name: orders}
spec: {containers: [{name: main, image: example.invalid/app}]}
---
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata: {name: orders, annotations: {berth.dev/group: shop, note: hunter2}}
spec: {password: hunter2}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: postgres-orders
  labels: {apps.cozystack.io/application.group: apps.cozystack.io, apps.cozystack.io/application.kind: Postgres, apps.cozystack.io/application.name: orders}
  annotations: {apps.cozystack.io-note: hunter2}
spec: {values: {password: hunter2, topologyPolicy: preferOnePerNode, nodeSelector: {disk: {password: hunter2}}}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: vault}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadOnlyMany], mountOptions: [hunter2], csi: {driver: example.invalid, volumeHandle: hunter2}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: vault}
provisioner: example.invalid/vault
parameters: {restuserkey: hunter2}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: other, namespace: berth-system}
data: {password: hunter2}
`

// snapshot returns the name and the text of a new one.
func (s *stage) snapshot(args ...string) (file, text string) {
	s.Helper()
	got := s.run("", append([]string{"snapshot"}, args...)...)
	require.Zero(s, got.Code, got.Stderr)
	file = filepath.Join(s.TempDir(), "cluster.json")
	require.NoError(s, os.WriteFile(file, []byte(got.Stdout), 0o600))
	return file, got.Stdout
}

func TestASnapshotHoldsNoSecretAndGivesTheSameAnswers(t *testing.T) {
	s := newStage(t, controlplane.Pool{Name: "main", Zones: []string{"a", "b", "c"}}.Nodes()...)
	require.NoError(t, cluster.InstallCRD(t.Context(), schema.GroupVersionResource{Group: "postgresql.cnpg.io", Version: "v1", Resource: "clusters"}, "Cluster"))
	require.NoError(t, cluster.InstallCRD(t.Context(), schema.GroupVersionResource{Group: "helm.toolkit.fluxcd.io", Version: "v2", Resource: "helmreleases"}, "HelmRelease"))
	const replicas = "{name: replica, match: {selector: {matchLabels: {state: replica}}}, tolerations: [{key: replica, operator: Exists}]}"
	s.setRules(rulesetOf(replicas))
	s.namespace("vault")
	t.Cleanup(func() { s.empty("vault") })
	s.apply("vault", vault+strings.Replace(statefulSet("db", 3, "zonal"), "{labels: {app: db", "{labels: {state: replica, app: db", 1))
	_, err := cluster.WaitBound(t.Context(), "vault", "app", 6)
	require.NoError(t, err)
	_, err = cluster.WaitUnschedulable(t.Context(), "vault", "huge")
	require.NoError(t, err)
	s.label("vault", "db-1", "state", "primary")
	s.setRules(rulesetOf(replicas, "{name: zone, match: {application: [web, db]}, nodeSelector: {topology.kubernetes.io/zone: a}}"))
	s.eventually(func() error {
		budget, err := cluster.Client.PolicyV1().PodDisruptionBudgets("vault").Get(t.Context(), "web", metav1.GetOptions{})
		if err == nil && budget.Status.CurrentHealthy != 2 {
			err = fmt.Errorf("%d pods are healthy", budget.Status.CurrentHealthy)
		}
		return err
	})

	whole, text := s.snapshot("--cozystack")
	assert.NotContains(t, text, "hunter2")
	for _, kept := range []string{"example.invalid/web", `"emptyDir":{}`, `"type":"Socket"`, "karpenter.sh/do-not-disrupt", `"kind":"PodDisruptionBudget"`} {
		assert.Contains(t, text, kept)
	}
	narrow, _ := s.snapshot("--cozystack", "-n", "vault")
	proposed := rulesetOf("{name: all, match: {}, nodeSelector: {topology.kubernetes.io/zone: b}}")
	for command, want := range map[string]string{
		"audit":                    "Deployment/web",
		"audit -o json":            `"name": "db"`,
		"plan --rules - -o json":   "insufficient cpu",
		"explain db-1 -o json":     "rule/replica",
		"explain huge":             "insufficient cpu",
		"explain orders-1 -o json": "preferOnePerNode",
		"explain deployment/web":   "kubernetes.io/os=linux",
		"explain cronjob/nightly":  "CronJob/nightly",
		"explain absent":           `pods "absent" not found`,
	} {
		live := s.run(proposed, strings.Fields(command+" -n vault --cozystack")...)
		assert.Contains(t, live.Stdout+live.Stderr, want, command)
		assert.Equal(t, live, s.run(proposed, strings.Fields(command+" --kubeconfig=absent -n vault --snapshot="+whole)...), command)
		assert.Equal(t, live, s.run(proposed, strings.Fields(command+" --snapshot="+narrow)...), command)
	}
	assert.Equal(t, berth.Result{Code: 1, Stderr: "nothing was checked: the snapshot is of namespace vault alone; take one without -n\n"}, s.run("", "audit", "-A", "--snapshot", narrow))
}

func blocksOf(t *testing.T, page, language string) (blocks []string) {
	text, err := os.ReadFile("../../docs/" + page)
	require.NoError(t, err)
	for _, found := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, found[1])
	}
	require.NotEmpty(t, blocks)
	return blocks
}

// shell runs a script in a folder, with berth and kubectl on its path.
func (s *stage) shell(dir, kubeconfig, script string) (output string, succeeded bool) {
	binary, err := berth.Binary()
	require.NoError(s, err)
	kubectl, err := tools.Find(s.Context(), tools.Kubectl)
	require.NoError(s, err)
	cmd := exec.CommandContext(s.Context(), "sh", "-c", script)
	cmd.Dir, cmd.Env = dir, append(process.Environ(), "HOME="+dir, "KUBECONFIG="+kubeconfig, "PATH="+filepath.Dir(binary)+":"+filepath.Dir(kubectl)+":"+os.Getenv("PATH"))
	text, err := cmd.CombinedOutput()
	return string(text), err == nil
}

const bindReports = `
apiVersion: v1
kind: ServiceAccount
metadata: {name: reports}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: berth-reports}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-reports}
subjects: [{kind: ServiceAccount, name: reports, namespace: berth-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: berth-reports}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-reports}
subjects: [{kind: ServiceAccount, name: reports, namespace: berth-system}]
`

func TestTheDocumentedGate(t *testing.T) {
	s := newStage(t, controlplane.Pool{Name: "main", Zones: []string{"a"}}.Nodes()...)
	s.namespace("gate")
	s.apply("gate", statefulSet("gated", 1, ""))
	s.bound("gate", 1)
	s.apply(berth.Namespace, blocksOf(t, "snapshot.md", "yaml")[0]+"---"+bindReports)
	reader, err := cluster.ServiceAccountKubeconfig(t.Context(), berth.Namespace, "reports")
	require.NoError(t, err)
	dir, scripts := t.TempDir(), blocksOf(t, "snapshot.md", "sh")
	s.eventually(func() error {
		if output, ok := s.shell(dir, reader, scripts[0]); !ok || regexp.MustCompile(`API group "(|apps|batch|policy|\w+\.k8s\.io)"`).MatchString(output) {
			return fmt.Errorf("the role does not suffice: %s", output)
		}
		return nil
	})

	require.NoError(t, os.Mkdir(filepath.Join(dir, "rules"), 0o700))
	for placement, want := range map[string]string{"nodeSelector: {pool: main}": "1 would change and 0 would be stranded", "nodeSelector: {pool: mian}": "Stranded", "nodeSelectr: {}": "nodeSelectr"} {
		rules := rulesetOf("{name: gated, match: {application: gated}, " + placement + "}")
		require.NoError(t, os.WriteFile(filepath.Join(dir, "rules", "gated.yaml"), []byte(rules), 0o600))
		output, passed := s.shell(dir, "", scripts[1])
		assert.Contains(t, output, want)
		assert.Equal(t, strings.Contains(placement, "main"), passed, output)
	}
}

func TestARefusedReadNamesTheRight(t *testing.T) {
	s := newStage(t)
	for _, command := range []string{"audit", "snapshot"} {
		got := s.run("", command, "--as=nobody", "--as-group=visitors", "--request-timeout=1m")
		assert.Equal(t, 1, got.Code)
		assert.Contains(t, got.Stderr, "you may not list deployments in berth-system")
		assert.Contains(t, got.Stderr, `User "nobody" cannot list resource "configmaps" in API group "" in the namespace "berth-system"`)
	}
	assert.Contains(t, s.run("", "audit", "--request-timeout=1ns").Stderr, "deadline")
}

// tenantRights has only what the reports cannot do without.
const tenantRights = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tenant-facts}
rules: [{apiGroups: [""], resources: [nodes, namespaces, persistentvolumes, configmaps], verbs: [get, list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: tenant-facts}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tenant-facts}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: tenant}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: tenant}
rules: [{apiGroups: ["", apps, batch], resources: ["*"], verbs: [get, list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: tenant}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenant}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: tenant}]
`

func TestWithFewRightsAReportWarnsAndSoDoesOneOnItsSnapshot(t *testing.T) {
	s := newStage(t, controlplane.Pool{Name: "main", Zones: []string{"a"}}.Nodes()...)
	s.namespace("tenant")
	s.apply("tenant", tenantRights+statefulSet("db", 1, ""))
	s.bound("tenant", 1)
	var live berth.Result
	s.eventually(func() error {
		if live = s.run("", "audit", "-n", "tenant", "--as=tenant"); live.Code != 0 {
			return errors.New(live.Stderr)
		}
		return nil
	})
	file, _ := s.snapshot("-n", "tenant", "--as=tenant")
	for _, got := range []berth.Result{live, s.run("", "audit", "--snapshot", file)} {
		assert.Equal(t, "Checked 1 pod of 1 workload in namespace tenant: all follow today's rules.\n", got.Stdout)
		for _, lacking := range []string{"pods in all namespaces", "mutatingwebhookconfigurations", "poddisruptionbudgets", "storageclasses"} {
			assert.Contains(t, got.Stderr, lacking)
		}
	}
}

// empty frees the room that a namespace takes, for the tests that follow.
func (s *stage) empty(namespace string) {
	ctx, apps := context.WithoutCancel(s.Context()), cluster.Client.AppsV1()
	require.NoError(s, apps.Deployments(namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	require.NoError(s, apps.StatefulSets(namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	require.NoError(s, cluster.Client.CoreV1().Namespaces().Delete(ctx, namespace, metav1.DeleteOptions{}))
}

// Classes have no namespace, yet bear on the pods of each.
func TestAReportOnOneNamespaceSeesTheClasses(t *testing.T) {
	const namespace = "sandboxed"
	nodes := controlplane.Pool{Name: "classes", Zones: []string{"a", "b"}}.Nodes()
	s := newStage(t, nodes...)
	s.namespace(namespace)
	t.Cleanup(func() { s.empty(namespace) })
	s.setRules(rulesetOf("{name: zone, match: {namespaces: sandboxed}, nodeSelector: {topology.kubernetes.io/zone: a}}"))
	s.apply(namespace, `
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: in-b}
handler: runsc
scheduling: {nodeSelector: {topology.kubernetes.io/zone: b}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 0
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {runtimeClassName: in-b, containers: [{name: main, image: example.invalid/app}]}`)
	file, _ := s.snapshot("-n", namespace)
	proposed := rulesetOf("{name: zone, match: {namespaces: sandboxed}, nodeSelector: {topology.kubernetes.io/zone: c}}")
	for _, source := range [][]string{nil, {"--snapshot", file}} {
		assert.Contains(t, s.run("", append([]string{"explain", "-n", namespace, "deployment/web"}, source...)...).Stdout, "tied to RuntimeClass in-b")
		got := s.run(proposed, append([]string{"plan", "-n", namespace, "--rules", "-"}, source...)...)
		assert.Zero(t, got.Code, "the rule gives way, and strands nothing: %s", got)
	}
}
