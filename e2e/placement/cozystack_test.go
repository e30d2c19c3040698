package placement_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/controlplane"
)

const (
	password  = "correct-horse-battery-staple"
	createdBy = "kubevirt.io/created-by"
)

// A cozyApp is a kind of Cozystack application, and the labels that its operator gives the pod NAME of INSTANCE.
type cozyApp struct {
	name, kind string
	labels     func(instance, name string) set
}

var cozyApps = []cozyApp{
	{"postgres", "Postgres", postgresLabels},
	{"redis", "Redis", func(instance, name string) set {
		return set{
			"app.kubernetes.io/part-of": "redis-failover", "app.kubernetes.io/component": "redis", "app.kubernetes.io/name": instance,
			"redisfailovers.databases.spotahome.com/name": instance, "redisfailovers-role": "slave",
			"statefulset.kubernetes.io/pod-name": name,
		}
	}},
	{"mongodb", "MongoDB", func(instance, name string) set {
		return set{
			"app.kubernetes.io/part-of": "percona-server-mongodb", "app.kubernetes.io/name": "percona-server-mongodb",
			"app.kubernetes.io/instance": instance, "app.kubernetes.io/component": "mongod", "app.kubernetes.io/replset": "rs0",
			"statefulset.kubernetes.io/pod-name": name,
		}
	}},
	{"control-plane", "Kubernetes", func(instance, _ string) set {
		return set{"kamaji.clastix.io/name": instance, "kamaji.clastix.io/component": "deployment", "component.kamaji.clastix.io/datastore": "d41d8cd9"}
	}},
	{"workers", "Kubernetes", func(instance, name string) set {
		return set{
			"kubevirt.io": "virt-launcher", createdBy: "uid-" + name, "vm.kubevirt.io/name": name, "kubevirt.io/vm": name, "name": name,
			"capk.cluster.x-k8s.io/kubevirt-machine-name": name, "cluster.x-k8s.io/cluster-name": instance,
			"cluster.x-k8s.io/role": "worker", "cluster.x-k8s.io/deployment-name": instance + "-md0",
		}
	}},
	{"vm", "VMInstance", func(_, name string) set {
		return set{"kubevirt.io": "virt-launcher", createdBy: "uid-" + name, "vm.kubevirt.io/name": name}
	}},
}

func postgresLabels(instance, name string) set {
	return set{"cnpg.io/cluster": instance, "cnpg.io/instanceName": name, "cnpg.io/podRole": "instance"}
}

func lineage(kind, name string) set {
	const prefix = "apps.cozystack.io/application."
	return set{prefix + "group": "apps.cozystack.io", prefix + "kind": kind, prefix + "name": name}
}

// install stores an application as Cozystack does: a HelmRelease that only its labels tie to the pods.
func (s scenario) install(kind, name, policy string, annotations set) {
	s.Helper()
	metadata, err := json.Marshal(metav1.ObjectMeta{Name: "irregular-" + name, Labels: lineage(kind, name), Annotations: annotations})
	require.NoError(s, err)
	s.apply(fmt.Sprintf(`
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: %s
spec:
  values:
    topologyPolicy: %s
    nodeSelector: {disktype: ssd}
    users: {admin: {password: %s}}`, metadata, policy, password))
}

// addMixedDisks adds, in each zone, two SSD nodes and a larger HDD node. The first SSD node is as large.
func (s scenario) addMixedDisks() {
	s.Helper()
	nodes := s.nodes(
		pool{Name: "ssd", Zones: threeZones, PerZone: 2, Labels: set{"disktype": "ssd"}},
		pool{Name: "hdd", Zones: threeZones, Labels: set{"disktype": "hdd"}})
	shrink(nodes[1:6])
	s.addNodes(nodes...)
}

func TestCozystackApplicationsFollowTheirPolicy(t *testing.T) {
	t.Parallel()
	for _, app := range cozyApps {
		t.Run(app.name, func(t *testing.T) {
			s := newScenario(t)
			s.addMixedDisks()
			for _, policy := range []string{"spreadAcrossZones", "singleZone", "spreadAcrossNodes"} {
				s.run(policy, func(s scenario) { s.checkCozyApp(app, policy) })
			}
			assert.NotContains(t, server.Log(), password)
		})
	}
}

func (s scenario) checkCozyApp(app cozyApp, policy string) {
	instance := strings.ToLower(policy)
	var pods []corev1.Pod
	for i, zone := range threeZones {
		name := fmt.Sprint(instance, "-", i)
		application := instance
		switch {
		case app.kind == "VMInstance":
			// Each VM is an application of its own, so only a group gives it peers.
			application = name
			s.install(app.kind, application, policy, set{"apps.cozystack.io-berth.dev/group": instance})
		case i == 0:
			s.install(app.kind, application, policy, nil)
		}
		pod := lure(controlplane.NewPod(name, app.labels(instance, name)), "disktype", "hdd")
		maps.Copy(pod.Labels, lineage(app.kind, application))
		if policy == "singleZone" {
			lure(pod, zoneKey, zone)
		}
		pods = append(pods, s.schedule(pod))
	}

	check := func() {
		assert.Equal(s, "ssd", s.on("disktype", pods...))
		switch policy {
		case "spreadAcrossZones":
			assert.Equal(s, []int{1, 1, 1}, s.spread(zoneKey, pods...))
		case "singleZone":
			assert.Equal(s, []int{3}, s.spread(zoneKey, pods...))
		default:
			assert.Equal(s, []int{1, 1, 1}, s.spread(nodeKey, pods...))
		}
	}
	check()

	if source := pods[1]; source.Labels[createdBy] != "" {
		pods[1] = s.schedule(migrationTwin(&source))
		assert.NotEqual(s, source.Spec.NodeName, pods[1].Spec.NodeName)
		check()
	}
}

// migrationTwin returns the second launcher of a live migration, which KubeVirt keeps off the first one's node.
func migrationTwin(source *corev1.Pod) *corev1.Pod {
	twin := controlplane.NewPod(source.Name+"-twin", maps.Clone(source.Labels))
	delete(twin.Labels, "berth.dev/group")
	twin.Labels["kubevirt.io/migrationJobUID"] = "uid-migration"
	twin.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			TopologyKey: nodeKey, LabelSelector: &metav1.LabelSelector{MatchLabels: set{createdBy: source.Labels[createdBy]}},
		}},
	}}
	return twin
}

// The API server calls webhook configurations in order of name, and Berth's is "berth".
func TestLineageLabelsCountInEitherWebhookOrder(t *testing.T) {
	t.Parallel()
	for _, order := range []string{"ahead", "later"} {
		t.Run(order, func(t *testing.T) {
			s := newScenario(t)
			s.addMixedDisks()
			s.registerLineageWebhook(order+"-"+s.ns, lineage("Postgres", "orders"))
			s.install("Postgres", "orders", "spreadAcrossZones", nil)
			// The first pass, with no lineage labels, applies this rule. The second must take it back.
			s.setRules("rules: [{name: $NS, match: {namespaces: $NS}, topologyPolicy: singleZone, nodeSelector: {disktype: hdd}}]")

			var pods []corev1.Pod
			for i := range 3 {
				name := fmt.Sprint("orders-", i)
				pods = append(pods, s.schedule(controlplane.NewPod(name, postgresLabels("orders", name))))
			}
			assert.Equal(t, "ssd", s.on("disktype", pods...))
			assert.Equal(t, []int{1, 1, 1}, s.spread(zoneKey, pods...))
			assert.Equal(t, "rule/"+s.ns+",application", pods[0].Annotations[appliedKey])
		})
	}
}

// registerLineageWebhook plays Cozystack's webhook, which adds labels to every pod.
func (s scenario) registerLineageWebhook(name string, labels set) {
	s.Helper()
	var operations []string
	for key, value := range labels {
		operations = append(operations, fmt.Sprintf(`{"op":"add","path":"/metadata/labels/%s","value":%q}`, strings.ReplaceAll(key, "/", "~1"), value))
	}
	s.registerWebhook(name, func(*corev1.Pod) []string { return operations })
	s.eventually(func(context.Context) error {
		if len(s.admit(newPod("probe", "probe", nil)).Labels) == 1 {
			return errors.New("the lineage webhook is not called yet")
		}
		return nil
	})
}

func TestAHelmReleaseAnnotationBeatsItsValuesAndEditsTakeHold(t *testing.T) {
	s := newScenario(t)
	pod := controlplane.NewPod("orders-1", postgresLabels("orders", "orders-1"))
	maps.Copy(pod.Labels, lineage("Postgres", "orders"))
	assert.Empty(t, s.admit(pod).Annotations, "a HelmRelease that does not exist is no error")

	s.install("Postgres", "orders", "none", nil)
	s.waitSelects(pod, "disktype", "ssd")
	s.install("Postgres", "orders", "none", set{"apps.cozystack.io-berth.dev/node-selector": "disktype=nvme"})
	s.waitSelects(pod, "disktype", "nvme")
}
