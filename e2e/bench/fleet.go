package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
)

const (
	fleetNamespace = "fleet"
	podsPerNode    = 30
	fleetZones     = 5
	// One workload in statefulEvery is a StatefulSet, one in missedEvery missed the webhook, and the plan strands one in strandedEvery.
	statefulEvery, missedEvery, strandedEvery = 5, 10, 100
	// The names of the models. Each is as long as those of its copies.
	missedName, statelessName, statefulName = "missedmodel", "statelesmod", "statefulmod"
	modelNode, modelZone                    = "node-model", "zone-m"

	fleetRules = `apiVersion: berth.dev/v1
kind: Ruleset
rules:
  - {name: all, match: {namespaces: fleet}, nodeSelector: {pool: main}, topologyPolicy: spreadAcrossZones}
`
	// Thirty of these pods take 70% of a node's CPUs.
	modelWorkload = `---
apiVersion: apps/v1
kind: %[1]s
metadata: {name: %[2]s}
spec:
  replicas: 1
  selector: {matchLabels: {app.kubernetes.io/name: %[2]s}}
  template:
    metadata: {labels: {app.kubernetes.io/name: %[2]s, app.kubernetes.io/instance: %[2]s, app.kubernetes.io/version: 1.2.3}}
    spec:
      containers:
        - name: main
          image: example.invalid/%[2]s:1.2.3
          env: [{name: LOG_LEVEL, value: info}, {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}]
          ports: [{name: http, containerPort: 8080}]
          readinessProbe: {httpGet: {path: /ready, port: http}}
          resources: {requests: {cpu: 1500m, memory: 1Gi}, limits: {memory: 1Gi}}
`
	modelClaims = "  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]\n"
)

// fleet is workloads and nodes that are copies of some that a real control plane has made.
type fleet struct {
	pods, replicas, zones int
	// models are by resource and model name.
	models map[[2]string]model
}

func (f *fleet) workloads() int { return f.pods / f.replicas }

// nodes is rounded so that the workloads that missed the webhook have some to themselves.
func (f *fleet) nodes() int {
	return f.pods / podsPerNode / (missedEvery * fleetZones) * (missedEvery * fleetZones)
}

func workloadName(workload int) string { return fmt.Sprintf("app%08d", workload) }

func modelNameOf(workload int) string {
	switch {
	case workload%statefulEvery == 0:
		return statefulName
	case workload%missedEvery == 2:
		return missedName
	default:
		return statelessName
	}
}

// proposedRules changes every pod, and sends some workloads to a pool that does not exist.
func (f *fleet) proposedRules() string {
	var doomed []string
	for workload := 1; workload < f.workloads(); workload += strandedEvery {
		doomed = append(doomed, workloadName(workload))
	}
	return fleetRules + "  - {name: apart, topologyPolicy: onePerNode, tolerations: [{key: spot, operator: Exists}]}\n" +
		"  - {name: doomed, match: {application: [" + strings.Join(doomed, ", ") + "]}, nodeSelector: {pool: none}}\n"
}

// resources puts a workload's replicas on neighbouring nodes, which are in different zones.
// Those that missed the webhook are in the wrong pool.
func (f *fleet) resources() map[string]copies {
	onNode := func(node int) []string {
		return []string{modelNode, fmt.Sprintf("node-%05d", node), modelZone, fmt.Sprintf("zone-%d", node%f.zones)}
	}
	node := func(i int) (model, []string) {
		if modelNameOf(i/f.replicas) == missedName {
			return f.models[[2]string{"nodes"}], append(onNode(i), "main", "past")
		}
		return f.models[[2]string{"nodes"}], onNode(i)
	}
	replica := func(resource string, workload, replica int) (model, []string) {
		from, to := modelNameOf(workload), workloadName(workload)
		return f.models[[2]string{resource, from}], append(onNode((workload*f.replicas+replica)%f.nodes()), from+"-0", fmt.Sprint(to, "-", replica), from, to)
	}
	stateless := func(resource string) func(int) (model, []string) {
		return func(i int) (model, []string) { return replica(resource, i+i/(statefulEvery-1)+1, 0) }
	}
	stateful := func(resource string, each int) func(int) (model, []string) {
		return func(i int) (model, []string) { return replica(resource, i/each*statefulEvery, i%each) }
	}
	sets := f.workloads() / statefulEvery
	return map[string]copies{
		"nodes":                  {"v1", "Node", f.nodes(), node},
		"pods":                   {"v1", "Pod", f.pods, func(i int) (model, []string) { return replica("pods", i/f.replicas, i%f.replicas) }},
		"deployments":            {"apps/v1", "Deployment", f.workloads() - sets, stateless("deployments")},
		"replicasets":            {"apps/v1", "ReplicaSet", f.workloads() - sets, stateless("replicasets")},
		"statefulsets":           {"apps/v1", "StatefulSet", sets, stateful("statefulsets", 1)},
		"persistentvolumeclaims": {"v1", "PersistentVolumeClaim", sets * f.replicas, stateful("claims", f.replicas)},
		"persistentvolumes":      {"v1", "PersistentVolume", sets * f.replicas, stateful("volumes", f.replicas)},
	}
}

// makeModels runs a workload of each sort with one pod, on a cluster in which Berth has no rules yet.
func makeModels(ctx context.Context, cluster *controlplane.Cluster) (map[[2]string]model, error) {
	nodes := controlplane.Pool{Name: "main", Zones: []string{modelZone}}.Nodes()
	for key, value := range nodes[0].Labels {
		if value == nodes[0].Name {
			nodes[0].Labels[key] = modelNode
		}
	}
	nodes[0].Name = modelNode
	if err := errors.Join(cluster.AddNodes(ctx, nodes...), cluster.CreateNamespace(ctx, fleetNamespace, berth.Enabled())); err != nil {
		return nil, err
	}
	models := map[[2]string]model{{"nodes"}: modelOf(nodes[0])}
	for _, name := range []string{missedName, statelessName, statefulName} {
		manifest := fmt.Sprintf(modelWorkload, "Deployment", name)
		if name == statefulName {
			manifest = fmt.Sprintf(modelWorkload, "StatefulSet", name) + modelClaims
		}
		if err := cluster.Apply(ctx, fleetNamespace, manifest); err != nil {
			return nil, err
		}
		selector := "app.kubernetes.io/name=" + name
		if err := cluster.WaitReady(ctx, fleetNamespace, selector, 1); err != nil {
			return nil, err
		}
		pods, err := cluster.WaitBound(ctx, fleetNamespace, selector, 1)
		if err != nil {
			return nil, err
		}
		objects, err := objectsOf(ctx, cluster, name, &pods[0])
		if err = errors.Join(err, berth.SetRules(ctx, cluster, "rules", fleetRules)); err != nil {
			return nil, err
		}
		for resource, object := range objects {
			// A UID that holds the name differs from copy to copy.
			meta := object.GetObjectMeta()
			meta.SetUID(uidOf(meta.GetName()))
			for i, owner := range meta.GetOwnerReferences() {
				meta.GetOwnerReferences()[i].UID = uidOf(owner.Name)
			}
			models[[2]string{resource, name}] = modelOf(object)
		}
	}
	return models, nil
}

func uidOf(name string) types.UID { return types.UID(fmt.Sprintf("%036s", name)) }

// objectsOf returns a pod and all that belongs to it, by resource. What each replica has for itself is named for replica 0.
func objectsOf(ctx context.Context, cluster *controlplane.Cluster, name string, pod *corev1.Pod) (map[string]protoObject, error) {
	apps, core, get := cluster.Client.AppsV1(), cluster.Client.CoreV1(), metav1.GetOptions{}
	pod.Name = name + "-0"
	if name != statefulName {
		deployment, err := apps.Deployments(fleetNamespace).Get(ctx, name, get)
		set, setErr := apps.ReplicaSets(fleetNamespace).Get(ctx, pod.OwnerReferences[0].Name, get)
		return map[string]protoObject{"pods": pod, "deployments": deployment, "replicasets": set}, errors.Join(err, setErr)
	}
	set, err := apps.StatefulSets(fleetNamespace).Get(ctx, name, get)
	claim, claimErr := core.PersistentVolumeClaims(fleetNamespace).Get(ctx, "data-"+pod.Name, get)
	volume, volumeErr := core.PersistentVolumes().Get(ctx, claim.Spec.VolumeName, get)
	volume.Name = "volume-of-" + claim.Name
	claim.Spec.VolumeName = volume.Name
	return map[string]protoObject{"pods": pod, "statefulsets": set, "claims": claim, "volumes": volume}, errors.Join(err, claimErr, volumeErr)
}
