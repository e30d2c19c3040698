package assess

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/simulate"
)

func (w *world) moves(policy *engine.Policy, options MoveOptions) *MovesReport {
	options.Capacity = cmp.Or(w.capacity, simulate.Fixed)
	report, err := Moves(context.Background(), w.snapshot(), policy, options)
	require.NoError(w.t, err)
	return report
}

// summary is the pods that move, and then those that are left, by reason.
func (r *MovesReport) summary() string {
	var words []string
	for _, move := range r.Moves {
		words = append(words, move.Pod)
	}
	for _, left := range r.Left {
		words = append(words, fmt.Sprint(left.Hold.Reason, left.Pods))
	}
	return strings.Join(words, " ")
}

// running is runSet for pods with UIDs, which are ready if they have a node.
func (w *world) running(policy *engine.Policy, app, spec, nodes string) []*corev1.Pod {
	pods := w.runSet(policy, app, spec, nodes)
	for _, pod := range pods {
		if pod.UID = types.UID(pod.Name); pod.Spec.NodeName != "" {
			ready(pod)
		}
	}
	return pods
}

func each(change func(*corev1.Pod)) func(*world, []*corev1.Pod) {
	return func(_ *world, pods []*corev1.Pod) {
		for _, pod := range pods {
			change(pod)
		}
	}
}

func withPrimary(i int) func(*world, []*corev1.Pod) {
	return func(_ *world, pods []*corev1.Pod) { labelled(spilo, pods...)[i].Labels["spilo-role"] = "master" }
}

// sharing gives all the pods the first one's claim.
func sharing(readWriteOnce bool) func(*world, []*corev1.Pod) {
	return func(w *world, pods []*corev1.Pod) {
		w.readWriteOnce = readWriteOnce
		for _, pod := range pods {
			pod.Spec.Volumes = pods[0].Spec.Volumes
		}
	}
}

// revised gives the pods' StatefulSet a template that none of them has, which selects a kind of disk.
func revised(disk string, partition int32) func(*world, []*corev1.Pod) {
	return func(w *world, pods []*corev1.Pod) {
		set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: pods[0].OwnerReferences[0].Name}}
		set.Spec.Template.Spec.NodeSelector, set.Status.UpdateRevision = map[string]string{"disk": disk}, "next"
		set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: &partition}
		w.objects = append(w.objects, set)
	}
}

func TestWhatMovesAndWhatIsLeft(t *testing.T) {
	const (
		toB, spread = "nodeSelector: {zone: b}", "topologyPolicy: spreadAcrossZones"
		big         = "containers: [{resources: {requests: {cpu: 40}}}]"
		ownSpread   = "topologySpreadConstraints: [{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]"
	)
	hostPath := func(kind corev1.HostPathType) func(*world, []*corev1.Pod) {
		return each(func(pod *corev1.Pod) {
			pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Type: &kind}}}}
		})
	}
	emptyDir := func(medium corev1.StorageMedium) func(*world, []*corev1.Pod) {
		return each(func(pod *corev1.Pod) {
			pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: medium}}}}
		})
	}
	marked := func(key, value string) func(*world, []*corev1.Pod) {
		return func(_ *world, pods []*corev1.Pod) { metav1.SetMetaDataAnnotation(&pods[0].ObjectMeta, key, value) }
	}
	as := func(labels map[string]string) func(*world, []*corev1.Pod) {
		return func(_ *world, pods []*corev1.Pod) { labelled(labels, pods...) }
	}
	bindAll := func(w *world, pods []*corev1.Pod) {
		for _, pod := range pods {
			w.bind(pod.Name, pod.Spec.NodeName[:1])
		}
	}
	for name, c := range map[string]struct {
		was, is, spec, on string
		options           MoveOptions
		change            func(*world, []*corev1.Pod)
		want              string
	}{
		"a pool change":                {is: toB, on: "a1 b1 a2", want: "x-0 x-2"},
		"already in place":             {is: toB, on: "b1 b1", want: ""},
		"no more moves than it takes":  {is: spread, on: "a1 a1 a1 a2 a2 a2", want: "x-0 x-1 x-2 x-3"},
		"a lopsided scale-down":        {was: spread, is: spread, on: "a1 a1 a2 b1 b1 b1", want: "x-0 x-3"},
		"a soft preset that is new":    {is: "topologyPolicy: preferSpreadAcrossZones", on: "a1 a1 a2", want: "x-0 x-1"},
		"two crowded nodes":            {was: "topologyPolicy: onePerNode", is: "topologyPolicy: onePerNode", on: "a1 a1 b1 b1", change: marked(simulate.DoNotDisrupt, "true"), want: "x-1 x-2"},
		"a straggler":                  {was: "topologyPolicy: singleZone", is: "topologyPolicy: singleZone", on: "a1 b1 a2", want: "x-1"},
		"room for one":                 {is: toB, spec: big, on: "a1 a2", want: "x-0 noNode[x-1]"},
		"no such node":                 {is: "nodeSelector: {zone: z}", on: "a1 a2", want: "noNode[x-0 x-1]"},
		"no room in a better zone":     {is: "topologyPolicy: preferSpreadAcrossZones", on: "a1 a2", want: "noImprovement[x-0 x-1]", change: func(w *world, _ []*corev1.Pod) { w.nodes[2].Allocatable, w.nodes[3].Allocatable = nil, nil }},
		"volumes in the old zone":      {is: toB, on: "a1 a2", change: bindAll, want: "volume[x-0 x-1]"},
		"volumes in one zone":          {was: spread, is: spread, on: "a1 a2", change: bindAll, want: "volume[x-0]"},
		"a primary":                    {is: toB, on: "a1 a1 a2", change: withPrimary(1), want: "x-0 x-2 primary[x-1]"},
		"a primary that is one of two": {is: spread, on: "a1 a2 b1", change: withPrimary(0), want: "x-1"},
		"no primary to be seen":        {is: toB, on: "a1 a2", change: as(spilo), want: "unknownPrimary[x-0 x-1]"},
		"an etcd": {
			is: toB, on: "a1 a1 a2", want: "unknownPrimary[x-0 x-1 x-2]",
			change: as(map[string]string{"app.kubernetes.io/managed-by": "etcd-operator", "etcd-operator.cozystack.io/cluster": "x"}),
		},
		"three voters":         {is: toB, on: "a1 b1 b1", change: as(sentinel), want: "x-0"},
		"two voters":           {is: toB, on: "a1 b1", change: as(sentinel), want: "quorum[x-0]"},
		"a lone replica":       {is: toB, on: "a1", want: "loneReplica[x-0]"},
		"downtime allowed":     {is: toB, on: "a1", options: MoveOptions{AllowDowntime: true}, want: "x-0"},
		"an emptyDir":          {is: toB, on: "a1 b1", change: emptyDir(""), want: "emptyDir[x-0]"},
		"a hostPath":           {is: toB, on: "a1 b1", change: hostPath(corev1.HostPathUnset), want: "emptyDir[x-0]"},
		"a node's socket":      {is: toB, on: "a1 b1", change: hostPath(corev1.HostPathSocket), want: "x-0"},
		"an emptyDir, allowed": {is: toB, on: "a1 b1", change: emptyDir(""), options: MoveOptions{DeleteEmptyDirData: true}, want: "x-0"},
		"an ephemeral volume": {is: toB, on: "a1 b1", want: "emptyDir[x-0]", change: each(func(pod *corev1.Pod) {
			pod.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}}
		})},
		"ReadWriteOnce claims of their own":   {is: toB, on: "a1 a1", change: func(w *world, _ []*corev1.Pod) { w.readWriteOnce = true }, want: "x-0 x-1"},
		"one ReadWriteOnce claim":             {is: toB, on: "a1 a1", change: sharing(true), want: "sharedClaim[x-0 x-1]"},
		"one ReadWriteMany claim":             {is: toB, on: "a1 a1", change: sharing(false), want: "x-0 x-1"},
		"a newer template that fits":          {is: toB, on: "a1 a2", change: revised("ssd", 0), want: "x-0 x-1"},
		"a newer template that does not":      {is: toB, on: "a1 a2", change: revised("none", 0), want: "newerTemplate[x-0 x-1]"},
		"a newer template behind a partition": {is: toB, on: "a1 a2", change: revised("none", 2), want: "x-0 x-1"},
		"shared memory":                       {is: toB, on: "a1 b1", change: emptyDir(corev1.StorageMediumMemory), want: "x-0"},
		"Karpenter's mark":                    {is: toB, on: "a1 a2", change: marked(simulate.DoNotDisrupt, "true"), want: "x-1 doNotDisrupt[x-0]"},
		"the autoscaler's mark":               {is: toB, on: "a1 a2", change: marked(simulate.SafeToEvict, "false"), want: "x-1 doNotDisrupt[x-0]"},
		"the descheduler's mark":              {is: toB, on: "a1 a2", change: marked(simulate.PreferNoEviction, ""), want: "x-1 doNotDisrupt[x-0]"},
		"safe to evict":                       {is: toB, on: "a1 a2", change: marked(simulate.SafeToEvict, "true"), want: "x-0 x-1"},
		"a bare pod":                          {is: toB, on: "a1 b1", change: each(func(pod *corev1.Pod) { pod.OwnerReferences = nil }), want: "barePod[x-0]"},
		"a Job":                               {is: toB, on: "a1 b1", change: each(func(pod *corev1.Pod) { pod.Spec.RestartPolicy = corev1.RestartPolicyNever }), want: "job[x-0]"},
		"a VM":                                {is: toB, on: "a1 b1", change: as(map[string]string{"kubevirt.io": "virt-launcher"}), want: "virtualMachine[x-0]"},
		"no usable label":                     {is: toB, on: "a1 b1", change: each(func(pod *corev1.Pod) { pod.Labels = nil }), want: "x-0"},
		"a peer is not ready":                 {is: toB, on: "a1 b1", change: func(_ *world, pods []*corev1.Pod) { pods[1].Status.Conditions = nil }, want: "notReady[x-0]"},
		"a peer is ending":                    {is: toB, on: "a1 b1 b1", change: func(_ *world, pods []*corev1.Pod) { pods[1].DeletionTimestamp = &metav1.Time{} }, want: "notReady[x-0]"},
		"a peer has no pod": {is: toB, on: "a1 b1", want: "notReady[x-0]", change: func(w *world, _ []*corev1.Pod) {
			w.objects = append(w.objects, &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "x"}, Spec: appsv1.StatefulSetSpec{Replicas: new(int32(3))}})
		}},
		"a peer of its group is not ready": {is: toB, on: "a1 b1", want: "notReady[x-0]", change: func(w *world, pods []*corev1.Pod) {
			labelled(map[string]string{engine.GroupKey: "g"}, append(pods, w.runSet(w.policy(), "y", "", "b1")...)...)
		}},
		"Pending under a mistake": {was: "nodeSelector: {zone: z}", is: toB, on: "a1 _", want: "x-1 x-0"},
		"Pending for good":        {was: "nodeSelector: {zone: z}", is: "nodeSelector: {zone: z}", on: "_", want: "pending[x-0]"},
		"a budget with room":      {is: toB, on: "a1 a2", change: func(w *world, _ []*corev1.Pod) { w.addBudget("x", 1) }, want: "x-0 x-1"},
		"a budget with none":      {is: toB, on: "a1 a2", change: func(w *world, _ []*corev1.Pod) { w.addBudget("x", 0) }, want: "disruptionBudget[x-0 x-1]"},
		"two budgets":             {is: toB, on: "a1 b1", change: func(w *world, _ []*corev1.Pod) { w.addBudget("x", 1); w.addBudget("y", 1) }, want: "twoBudgets[x-0]"},
		"a rule's own spread":     {was: ownSpread, is: ownSpread, on: "a1 a1 a2", want: "x-0 x-1"},
		"a rule that loses":       {is: toB, spec: "nodeSelector: {zone: a}", on: "a1 a2", want: "byHand[]"},
		"made by this run":        {is: toB, on: "a1 a2", options: MoveOptions{Made: sets.New[types.UID]("x-0")}, want: "x-1 movedAlready[x-0]"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "a1 a2 b1 c1")
			pods := w.running(w.policy(c.was), "x", c.spec, c.on)
			if c.change != nil {
				c.change(w, pods)
			}
			report := w.moves(w.policy(c.is), c.options)
			assert.Equal(t, c.want, report.summary())
			assert.Equal(t, len(w.audit(w.policy(c.is))) > 0, report.Fails())
			for _, left := range report.Left {
				assert.NotContains(t, left.Hold.String(), "%")
				assert.NotEmpty(t, left.Hold.String())
			}
		})
	}
}

// An eviction lowers only what the budget allows. Its other counts stand until its controller has caught up.
func TestABudgetThatLagsIsWaitedFor(t *testing.T) {
	for name, c := range map[string]struct {
		status policyv1.PodDisruptionBudgetStatus
		want   bool
	}{
		"it has not seen the eviction":    {policyv1.PodDisruptionBudgetStatus{ExpectedPods: 3, CurrentHealthy: 3, DesiredHealthy: 2}, true},
		"it has not seen the replacement": {policyv1.PodDisruptionBudgetStatus{ExpectedPods: 3, CurrentHealthy: 2, DesiredHealthy: 2}, true},
		"it needs every pod":              {policyv1.PodDisruptionBudgetStatus{ExpectedPods: 3, CurrentHealthy: 3, DesiredHealthy: 3}, false},
		"it cannot count them":            {policyv1.PodDisruptionBudgetStatus{}, false},
	} {
		w := newWorld(t, "a1 b1")
		w.running(w.policy(), "x", "", "a1 a1 b1")
		w.addBudget("x", 0)
		w.objects[len(w.objects)-1].(*policyv1.PodDisruptionBudget).Status = c.status
		assert.Equal(t, c.want, w.moves(w.policy("nodeSelector: {zone: b}"), MoveOptions{}).Left[0].Hold.Settling, name)
	}
}

func TestAReplicaIsToBeRebuiltOnlyIfItsVolumeReachesNoneOfTheRulesNodes(t *testing.T) {
	for nodes, want := range map[string]string{"a1 b1": "volume[x-0]", "a1 a2- b1": "noNode[x-0]", "a1 a2! b1": "noNode[x-0]", "a1 a2 b1": "x-0"} {
		w := newWorld(t, nodes)
		w.nodes[0].Labels = w.nodes[0].Labels.With("disk", "hdd")
		w.running(w.policy(), "x", "", "a1 b1")
		w.bind("x-0", "a")
		assert.Equal(t, want, w.moves(w.policy("nodeSelector: {disk: ssd}, enforce: true"), MoveOptions{}).summary(), nodes)
	}
}

func TestOneMoveMakesRoomForAnother(t *testing.T) {
	const big = "containers: [{resources: {requests: {cpu: 40}}}]"
	w := newWorld(t, "a1 b1 c1")
	w.running(w.policy(), "first", big, "a1")
	w.running(w.policy(), "second", big, "b1")
	policy := w.policy("match: {application: first}, nodeSelector: {zone: b}", "match: {application: second}, nodeSelector: {zone: c}")
	assert.Equal(t, "second-0 first-0", w.moves(policy, MoveOptions{AllowDowntime: true}).summary())
}

func TestAPodStaysForOneThatCouldNotFollowIt(t *testing.T) {
	const (
		near        = "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}}]}}"
		tolerant    = ", tolerations: [{key: dedicated, operator: Exists}]"
		toDedicated = "nodeSelector: {zone: b}" + tolerant
	)
	for name, c := range map[string]struct {
		spec, rule, on, want string
		advice               Action
	}{
		"it cannot":                 {near, "match: {application: db}, " + toDedicated, "a1 a1", "db-0 followed[db-1]", Rebalance},
		"it has only this one":      {near, "match: {application: db}, " + toDedicated, "a1 b1", "followed[db-0]", HoldBack},
		"it could":                  {near + tolerant, "match: {application: db}, " + toDedicated, "a1 a1", "db-0 db-1", Rebalance},
		"the rule is for them both": {near, toDedicated, "a1 a1", "db-0 db-1 web-0 web-1", Rebalance},
	} {
		w := newWorld(t, "a1 b1!")
		w.running(w.policy(), "db", "", c.on)
		w.running(w.policy(), "web", c.spec, "a1 a1")
		assert.Equal(t, c.want, w.moves(w.policy(c.rule), MoveOptions{}).summary(), name)
		assert.Equal(t, c.advice, w.audit(w.policy(c.rule))[0].Remedy.Action, name)
	}
}

// The scheduler counts a spread only on the new pool, so it does not see the primary.
func TestAReplicaStaysIfTheSchedulerMightPutItBack(t *testing.T) {
	w := newWorld(t, "a1 a2 b1 c1")
	w.nodes[0].Labels = w.nodes[0].Labels.With("disk", "hdd")
	policy := w.policy("nodeSelector: {disk: ssd}, topologyPolicy: spreadAcrossZones")
	for i, node := range []string{"a1", "a2", "b1"} {
		pod, by := labelled(spilo, w.replica("x", i, ""))[0], policy
		if i == 0 {
			pod.Labels["spilo-role"], by = "master", w.policy()
		}
		ready(w.run(by, pod, node))
	}
	assert.Equal(t, "primary[x-0]", w.moves(policy, MoveOptions{}).summary())
}

func TestAMoveIsCheckedAgainJustBeforeItIsMade(t *testing.T) {
	for name, change := range map[string]func(pods []*corev1.Pod) []*corev1.Pod{
		"":                    func(pods []*corev1.Pod) []*corev1.Pod { return pods },
		"it became primary":   func(pods []*corev1.Pod) []*corev1.Pod { withPrimary(0)(nil, pods); return pods },
		"the primary is gone": func(pods []*corev1.Pod) []*corev1.Pod { delete(pods[2].Labels, "spilo-role"); return pods },
		"a peer is unready":   func(pods []*corev1.Pod) []*corev1.Pod { pods[1].Status.Conditions = nil; return pods },
		"a peer is gone":      func(pods []*corev1.Pod) []*corev1.Pod { return slices.Delete(pods, 1, 2) },
		"it is another pod":   func(pods []*corev1.Pod) []*corev1.Pod { pods[0].UID = "new"; return pods },
		"it is ending":        func(pods []*corev1.Pod) []*corev1.Pod { pods[0].DeletionTimestamp = &metav1.Time{}; return pods },
		"it got a mark": func(pods []*corev1.Pod) []*corev1.Pod {
			pods[0].Annotations = map[string]string{simulate.DoNotDisrupt: "true"}
			return pods
		},
	} {
		w := newWorld(t, "a1 b1")
		pods := w.running(w.policy(), "x", "", "a1 b1 b1")
		withPrimary(2)(w, pods)
		move := w.moves(w.policy("nodeSelector: {zone: b}"), MoveOptions{}).Moves[0]
		var live []*simulate.Pod
		for _, stored := range change(pods) {
			pod, err := simulate.PodOf(stored)
			require.NoError(t, err)
			live = append(live, pod)
		}
		assert.Equal(t, name == "", move.StillSafe(live), name)
	}
}

func TestAReplacementMustBeBetterPlaced(t *testing.T) {
	for _, c := range []struct {
		was, is, on string
		placed      bool
		to          string
		want        bool
	}{
		{"", "nodeSelector: {zone: b}", "a1 b1", true, "b1", true},
		{"", "nodeSelector: {zone: b}", "a1 b1", false, "a2", false},
		{"topologyPolicy: spreadAcrossZones", "topologyPolicy: spreadAcrossZones", "a1 a2", true, "b1", true},
		{"topologyPolicy: spreadAcrossZones", "topologyPolicy: spreadAcrossZones", "a1 a2", true, "a2", false},
	} {
		w := newWorld(t, "a1 a2 b1")
		policy, by := w.policy(c.is), w.policy()
		w.running(w.policy(c.was), "x", "", c.on)
		move := w.moves(policy, MoveOptions{}).Moves[0]
		require.Equal(t, "x-0", move.Pod)
		if w.objects = w.objects[1:]; c.placed {
			by = policy
		}
		ready(w.run(by, w.replica("x", 0, ""), c.to))[0].UID = "new"
		assert.Equal(t, c.want, w.moves(policy, MoveOptions{}).Improved(move, "new"), "%+v", c)
	}
}
