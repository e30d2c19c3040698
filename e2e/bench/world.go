package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
)

// world is a cluster that holds all that the requests refer to, so that Berth
// looks up real owners, application objects, claims and nodes.
type world struct {
	*controlplane.Cluster
	// captured holds the requests by file name; requests, each case's variants.
	captured map[string][]byte
	requests map[*benchCase][][]byte
}

var (
	zalandoKind       = schema.GroupVersionKind{Group: "acid.zalan.do", Version: "v1", Kind: "postgresql"}
	cloudNativePGKind = schema.GroupVersionKind{Group: "postgresql.cnpg.io", Version: "v1", Kind: "Cluster"}
)

var (
	databasePool = controlplane.Pool{
		Name: "db", Zones: []string{"a", "b", "c"}, Labels: map[string]string{corev1.LabelArchStable: "arm64"},
		Taints: []corev1.Taint{{Key: "arch", Value: "arm64", Effect: corev1.TaintEffectNoSchedule}},
	}
	poolerPool = controlplane.Pool{
		Name: "pooler", Zones: []string{"a", "b", "c"},
		Taints: []corev1.Taint{{Key: "dedicated", Value: "pooler", Effect: corev1.TaintEffectNoSchedule}},
	}
)

// storageClass is every claim's. One that bound at once would soften the hard presets.
const storageClass = `
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: standard}
provisioner: csi.example.com
volumeBindingMode: WaitForFirstConsumer`

// startWorld spreads the requests of each case over a number of instances.
func startWorld(ctx context.Context, root string, instances int, pools ...controlplane.Pool) (_ *world, err error) {
	cluster, err := controlplane.Start(ctx, controlplane.Options{APIServerOnly: true, APIServerArgs: policyGate})
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			cluster.Stop()
		}
	}()
	w := &world{Cluster: cluster, captured: map[string][]byte{}, requests: map[*benchCase][][]byte{}}
	files, _ := filepath.Glob(filepath.Join(root, "testdata", "reviews", "*.json"))
	for _, file := range files {
		body, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		w.captured[filepath.Base(file)] = bytes.TrimSpace(body)
	}
	for _, c := range cases {
		w.requests[c] = make([][]byte, instances)
	}
	for _, kind := range []schema.GroupVersionKind{zalandoKind, cloudNativePGKind} {
		plural, _ := meta.UnsafeGuessKindToResource(kind)
		if err := w.InstallCRD(ctx, plural, kind.Kind); err != nil {
			return nil, err
		}
	}
	for _, name := range []string{"shop", "kusion"} {
		if err := w.CreateNamespace(ctx, name, berth.Enabled()); err != nil {
			return nil, err
		}
	}
	if err := w.Apply(ctx, "", storageClass); err != nil {
		return nil, err
	}
	for _, pool := range pools {
		if err := w.AddNodes(ctx, pool.Nodes()...); err != nil {
			return nil, err
		}
	}
	return w, inParallel(ctx, instances, w.addInstance)
}

func inParallel(ctx context.Context, count int, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i := 0; i < count && ctx.Err() == nil; i++ {
		group.Go(func() error { return do(ctx, i) })
	}
	return group.Wait()
}

// creator creates objects until one fails.
type creator struct {
	*world
	// instance is a name in the captured objects, and n what is added to it.
	instance string
	n        int
	err      error
}

func (c *creator) rename(data []byte) []byte {
	return bytes.ReplaceAll(data, []byte(c.instance), fmt.Append(nil, c.instance, c.n))
}

// load returns a captured request for the instance, and its object.
func (c *creator) load(file string) (*admissionv1.AdmissionRequest, *unstructured.Unstructured) {
	review, obj := admissionv1.AdmissionReview{Request: &admissionv1.AdmissionRequest{}}, &unstructured.Unstructured{}
	if c.err == nil {
		c.err = json.Unmarshal(c.rename(c.captured[file]), &review)
	}
	if c.err == nil {
		c.err = obj.UnmarshalJSON(review.Request.Object.Raw)
	}
	return review.Request, obj
}

func (c *creator) create(ctx context.Context, obj *unstructured.Unstructured) *unstructured.Unstructured {
	if c.err != nil {
		return obj
	}
	plural, _ := meta.UnsafeGuessKindToResource(obj.GroupVersionKind())
	var created *unstructured.Unstructured
	if created, c.err = c.Dynamic.Resource(plural).Namespace(obj.GetNamespace()).Create(ctx, obj, metav1.CreateOptions{}); c.err != nil {
		return obj
	}
	return created
}

func (c *creator) createCaptured(ctx context.Context, file, namespace string) *unstructured.Unstructured {
	_, obj := c.load(file)
	obj.SetNamespace(namespace)
	return c.create(ctx, obj)
}

// createDeployment also creates its ReplicaSet, and returns that.
func (c *creator) createDeployment(ctx context.Context, file, namespace, hash string) *unstructured.Unstructured {
	deployment := c.createCaptured(ctx, file, namespace)
	_, replicaSet := c.load(file)
	replicaSet.SetKind("ReplicaSet")
	replicaSet.SetNamespace(namespace)
	replicaSet.SetName(deployment.GetName() + "-" + hash)
	replicaSet.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(deployment, deployment.GroupVersionKind())})
	for _, name := range []string{"strategy", "revisionHistoryLimit", "progressDeadlineSeconds"} {
		unstructured.RemoveNestedField(replicaSet.Object, "spec", name)
	}
	return c.create(ctx, replicaSet)
}

func (c *creator) createCustom(ctx context.Context, kind schema.GroupVersionKind) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(kind)
	obj.SetNamespace("shop")
	obj.SetName(fmt.Sprint(c.instance, c.n))
	return c.create(ctx, obj)
}

var oneGiB = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}

func (c *creator) createClaim(ctx context.Context, namespace, name, volume string) {
	if c.err != nil {
		return
	}
	_, c.err = c.Client.CoreV1().PersistentVolumeClaims(namespace).Create(ctx, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:        corev1.VolumeResourceRequirements{Requests: oneGiB},
			VolumeName:       volume,
			StorageClassName: new("standard"),
		},
	}, metav1.CreateOptions{})
}

// addRequest keeps the captured bytes, but for the names and UIDs.
func (c *creator) addRequest(of *benchCase, owner *unstructured.Unstructured) {
	request, pod := c.load(of.review)
	if c.err == nil {
		uids := strings.NewReplacer(string(request.UID), string(uuid.NewUUID()), string(pod.GetOwnerReferences()[0].UID), string(owner.GetUID()))
		c.requests[of][c.n] = []byte(uids.Replace(string(c.rename(c.captured[of.review]))))
	}
}

func (w *world) addInstance(ctx context.Context, n int) error {
	c := &creator{world: w, instance: reference.instance, n: n}
	c.createCustom(ctx, zalandoKind)
	c.createClaim(ctx, "shop", fmt.Sprintf("pgdata-acid-orders%d-0", n), "")
	c.addRequest(reference, c.createCaptured(ctx, "zalando-database-statefulset.json", "shop"))
	c.addRequest(pooler, c.createDeployment(ctx, "zalando-pooler-deployment.json", "shop", "5b8c499fd9"))

	c.instance = cloudNativePG.instance
	c.createClaim(ctx, "shop", fmt.Sprintf("billing%d-1", n), "")
	c.addRequest(cloudNativePG, c.createCustom(ctx, cloudNativePGKind))

	c.instance = unmatched.instance
	c.addRequest(unmatched, c.createDeployment(ctx, "kusion-server-deployment.json", "kusion", "b7c4c85dc"))
	return c.err
}

// grow adds 1,000 nodes, 2,000 namespaces, 20,000 workloads and 20,000 bound claims.
func (w *world) grow(ctx context.Context) error {
	nodes := controlplane.Pool{Name: "large", Zones: []string{"a", "b", "c", "d"}, PerZone: 250}.Nodes()
	if err := w.addNodes(ctx, nodes); err != nil {
		return err
	}
	return inParallel(ctx, 2000, func(ctx context.Context, i int) error {
		namespace := fmt.Sprint("tenant-", i)
		c := &creator{world: w, instance: reference.instance, err: w.CreateNamespace(ctx, namespace, berth.Enabled())}
		for c.n = range 5 {
			c.createCaptured(ctx, "zalando-database-statefulset.json", namespace)
			c.createDeployment(ctx, "zalando-pooler-deployment.json", namespace, "5b8c499fd9")
		}
		for n := range 10 {
			volume := fmt.Sprint("pvc-", uuid.NewUUID())
			c.createVolume(ctx, volume, nodes[(10*i+n)%len(nodes)].Name)
			c.createClaim(ctx, namespace, fmt.Sprintf("pgdata-acid-orders%d-0", n), volume)
		}
		return c.err
	})
}

func (c *creator) createVolume(ctx context.Context, name, node string) {
	if c.err != nil {
		return
	}
	onNode := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}
	_, c.err = c.Client.CoreV1().PersistentVolumes().Create(ctx, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, Capacity: oneGiB,
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "csi.example.com", VolumeHandle: name}},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{onNode}}},
			}},
		},
	}, metav1.CreateOptions{})
}
