package assess

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/simulate"
)

var (
	sentinel = map[string]string{"redis_setup_type": "sentinel", "role": "sentinel"}
	spilo    = map[string]string{"application": "spilo", "cluster-name": "orders"}
)

func labelled(more map[string]string, pods ...*corev1.Pod) []*corev1.Pod {
	for _, pod := range pods {
		maps.Copy(pod.Labels, more)
	}
	return pods
}

// drill returns a line for each workload that loses a pod.
func (w *world) drill(snapshot *simulate.Snapshot, policy *engine.Policy, lose string) (lines []string) {
	selector, err := labels.Parse(lose)
	require.NoError(w.t, err)
	// The second outage must find the cluster as the first did.
	outages := []simulate.Outage{snapshot.OutageOf(selector), snapshot.OutageOf(selector)}
	report, err := Drill(context.Background(), snapshot, policy, outages, DrillOptions{Capacity: cmp.Or(w.capacity, simulate.Fixed)})
	require.NoError(w.t, err)
	require.Equal(w.t, report.Losses[0], report.Losses[1])
	for _, c := range report.Losses[0].Workloads {
		lines = append(lines, fmt.Sprintf("%s %s %d/%d/%d|%s|%s", c.Name, c.Verdict, c.CannotReturn, c.Lost, c.Replicas, c.Hindrance, c.Prevention))
	}
	return lines
}

func TestDrillVerdictsAndWhatWouldPreventThem(t *testing.T) {
	const zoneA, nodeA1 = "topology.kubernetes.io/zone=a", "kubernetes.io/hostname=a1"
	for name, c := range map[string]struct {
		on, lose, spec, rule string
		votes                bool
		change               func(*world, []*corev1.Pod)
		want                 string
	}{
		"one survivor":       {on: "a1 a2 b1", lose: zoneA, want: "degraded 0/2/3||"},
		"all in a zone":      {on: "a1 a2", lose: zoneA, want: "down 0/2/2||spreadAcrossZones"},
		"all on a node":      {on: "a1 a1", lose: nodeA1, want: "down 0/2/2||onePerNode"},
		"more than nodes":    {on: "a1 a1 a1 a1 a1", lose: nodeA1, want: "down 0/5/5||spreadAcrossNodes"},
		"alone":              {on: "a1", lose: zoneA, want: "down 0/1/1||2 replicas and spreadAcrossZones"},
		"another label":      {on: "a1 a2", lose: "zone=a", want: "down 0/2/2||spreadAcrossZones with zoneKey zone"},
		"the whole pool":     {on: "a1 b1", lose: "disk=ssd", want: "down 2/2/2|no other node fits its selectors and tolerations|"},
		"older than a rule":  {on: "a1 a2", lose: zoneA, rule: "topologyPolicy: spreadAcrossZones", want: "down 0/2/2||moving its pods to follow spreadAcrossZones, which is in force"},
		"a majority is left": {on: "a1 b1 c1", lose: zoneA, votes: true, want: "degraded 0/1/3||"},
		"a minority is left": {on: "a1 a2 b1", lose: zoneA, votes: true, want: "quorum 0/2/3||spreadAcrossZones"},
		"half is left":       {on: "a1 a2 b1 c1", lose: zoneA, votes: true, want: "quorum 0/2/4||5 replicas and spreadAcrossZones"},
		"a Pending voter":    {on: "a1 b1 _", lose: zoneA, votes: true, want: "quorum 0/1/3||its other replicas being ready"},
		"held to the zone": {
			on: "a1 a2", lose: zoneA, spec: "nodeSelector: {zone: a}",
			want: "down 2/2/2|no other node fits its selectors and tolerations|nodes for it in 2 zones and spreadAcrossZones",
		},
		"a voter with no pod": {on: "a1 b1 c1", lose: zoneA, votes: true, want: "quorum 0/1/3||its other replicas being ready", change: func(w *world, _ []*corev1.Pod) {
			w.objects = append(w.objects, &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "x"}, Spec: appsv1.StatefulSetSpec{Replicas: new(int32(5))}})
		}},
		"a survivor that is ending": {on: "a1 b1", lose: zoneA, want: "down 0/1/1||2 replicas and spreadAcrossZones", change: func(_ *world, pods []*corev1.Pod) {
			pods[1].DeletionTimestamp = &metav1.Time{}
		}},
		"a Job": {on: "a1", lose: zoneA, want: "degraded 0/1/1||", change: func(_ *world, pods []*corev1.Pod) {
			pods[0].Spec.RestartPolicy = corev1.RestartPolicyNever
		}},
		"a volume": {on: "a1 b1", lose: zoneA, want: "degraded 1/1/2|its volume (claim x-0) reaches no other node that it may use|", change: func(w *world, _ []*corev1.Pod) {
			w.bind("x-0", "a")
		}},
		"a volume with another node": {on: "a1 b1", lose: nodeA1, want: "degraded 0/1/2||", change: func(w *world, _ []*corev1.Pod) { w.bind("x-0", "a") }},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "a1 a2 b1 c1")
			pods := w.runSet(w.policy(), "x", c.spec, c.on)
			for _, pod := range pods {
				if pod.Spec.NodeName != "" {
					ready(pod)
				}
				if c.votes {
					labelled(sentinel, pod)
				}
			}
			if c.change != nil {
				c.change(w, pods)
			}
			assert.Equal(t, []string{"x " + c.want}, w.drill(w.snapshot(), w.policy(c.rule), c.lose))
		})
	}
}

func TestReplicasAreNoPreventionByThemselves(t *testing.T) {
	const replicas = "2 replicas and spreadAcrossZones"
	deployed := func(w *world, pod *corev1.Pod) { w.deploy("x", 1, "0", pod) }
	for name, c := range map[string]struct {
		change func(*world, *corev1.Pod)
		want   string
	}{
		"a Deployment":            {deployed, replicas},
		"with a zonal volume":     {func(w *world, pod *corev1.Pod) { deployed(w, pod); w.bind("x-0", "a") }, "a volume for each replica, " + replicas},
		"with a one-node volume":  {func(w *world, pod *corev1.Pod) { deployed(w, pod); w.readWriteOnce = true }, "a volume for each replica, " + replicas},
		"a StatefulSet with both": {func(w *world, _ *corev1.Pod) { w.bind("x-0", "a"); w.readWriteOnce = true }, replicas},
		"a bare pod":              {func(_ *world, pod *corev1.Pod) { pod.OwnerReferences = nil }, "a workload in place of the pod, " + replicas},
		"it names its node": {func(_ *world, pod *corev1.Pod) {
			pod.ManagedFields = managedBy(`{"f:spec":{"f:containers":{},"f:nodeName":{}}}`)
		}, ""},
		"a virtual machine": {func(_ *world, pod *corev1.Pod) { pod.Labels["kubevirt.io"] = "virt-launcher" }, ""},
	} {
		w := newWorld(t, "a1 b1")
		c.change(w, w.running(w.policy(), "x", "", "a1")[0])
		assert.Regexp(t, `^\S+ down .*\|`+c.want+"$", w.drill(w.snapshot(), w.policy(), "topology.kubernetes.io/zone=a")[0], name)
	}
}

func TestOtherNamespacesCompeteForTheRoomThatIsLeft(t *testing.T) {
	w := newWorld(t, "a1 a2 b1")
	w.scope = "shop"
	ready(w.runSet(w.policy(), "ours", "containers: [{resources: {requests: {cpu: 40}}}]", "a1")...)
	w.runSet(w.policy(), "theirs", "containers: [{resources: {requests: {cpu: 50}}}]", "a2")[0].Namespace = "other"
	assert.Equal(t, []string{"ours down 1/1/1|no node passes resources: insufficient cpu for a request of 40|"}, w.drill(w.snapshot(), w.policy(), "zone!=b"))
	w.capacity = simulate.Elastic
	assert.Equal(t, []string{"ours down 0/1/1||"}, w.drill(w.snapshot(), w.policy(), "zone!=b"))
}

func TestNoPodReturnsWithoutBerth(t *testing.T) {
	const (
		refused  = "web degraded 1/1/2|new pods are refused while Berth is down|"
		returns  = "web degraded 0/1/2||"
		gone     = "berth down 2/2/2|no other node fits its selectors and tolerations|"
		heldToA  = "nodeSelector: {zone: a}"
		up, none = simulate.WebhookUp, simulate.Unregistered
	)
	for name, c := range map[string]struct {
		webhook  simulate.Webhook
		spec, on string
		want     []string
	}{
		"it cannot return":   {simulate.Webhook{State: up}, heldToA, "a1 a2", []string{gone, refused}},
		"it returns first":   {simulate.Webhook{State: up}, "", "a1 a2", []string{"berth down 0/2/2||", returns}},
		"a replica survives": {simulate.Webhook{State: up}, "", "a1 b1", []string{"berth degraded 0/1/2||", returns}},
		"it fails open":      {simulate.Webhook{State: up, FailsOpen: true}, heldToA, "a1 a2", []string{gone, returns}},
		"it is down already": {simulate.Webhook{State: simulate.NoReadyReplica}, "", "", []string{refused}},
		"it has a URL":       {simulate.Webhook{State: up, External: true}, "", "", []string{returns}},
		"it is not there":    {simulate.Webhook{State: none}, "", "", []string{returns}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "a1 a2 b1")
			w.scope = "shop"
			ready(w.runSet(w.policy(), "web", "", "a1 b1")...)
			for _, pod := range ready(w.runSet(w.policy(), "berth", c.spec, c.on)...) {
				pod.Namespace = "berth-system"
			}
			snapshot := w.snapshot()
			snapshot.Webhook = c.webhook
			snapshot.Webhook.Replicas = snapshot.Pods[2:]
			assert.Equal(t, c.want, w.drill(snapshot, w.policy(), "zone!=b"))
		})
	}
}

func TestTheGuardsSeeTheNodesThatAreLeft(t *testing.T) {
	// Without a1, zone a still counts for the spread, but takes no pod. So the preset turns soft.
	w := newWorld(t, "a1 a2- b1 c1")
	policy := w.policy("topologyPolicy: spreadAcrossZones")
	ready(w.runSet(policy, "web", "", "a1 b1 c1")...)
	assert.Equal(t, []string{"web degraded 0/1/3||"}, w.drill(w.snapshot(), policy, "kubernetes.io/hostname=a1"))

	enforced := w.policy("topologyPolicy: spreadAcrossZones, enforce: true")
	assert.Contains(t, w.drill(w.snapshot(), enforced, "kubernetes.io/hostname=a1")[0], "web degraded 1/1/3|no node passes")
}
