package standin

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// The storage classes. Both wait for the scheduler to choose a node.
const (
	// ZonalClass, the default, ties a volume to the chosen node's zone.
	ZonalClass = "zonal"
	// LocalClass ties a volume to the chosen node.
	LocalClass = "local"
)

// The node labels that tie volumes. Like a real CSI driver's, they are not the well-known ones.
const (
	ZoneKey = driver + "/zone"
	NodeKey = driver + "/node"
)

const driver = "disk.example.com"

var topologyKeys = map[string]string{ZonalClass: ZoneKey, LocalClass: NodeKey}

func createStorageClasses(ctx context.Context, client kubernetes.Interface) error {
	for name := range topologyKeys {
		class := &storagev1.StorageClass{
			ObjectMeta:  metav1.ObjectMeta{Name: name},
			Provisioner: driver, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
		}
		if name == ZonalClass {
			class.Annotations = map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}
		}
		if _, err := client.StorageV1().StorageClasses().Create(ctx, class, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// provisioner makes a volume for each claim that has a chosen node. The real controller manager then binds the two.
type provisioner struct {
	client kubernetes.Interface
}

func (p provisioner) sync(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	nodeName := claim.Annotations["volume.kubernetes.io/selected-node"]
	if nodeName == "" || claim.Spec.VolumeName != "" || claim.Spec.StorageClassName == nil {
		return nil
	}
	key, ours := topologyKeys[*claim.Spec.StorageClassName]
	if !ours {
		return nil
	}
	node, err := p.client.CoreV1().Nodes().Get(ctx, nodeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	name := "pvc-" + string(claim.UID)
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName: *claim.Spec.StorageClassName,
			Capacity:         claim.Spec.Resources.Requests, AccessModes: claim.Spec.AccessModes, VolumeMode: claim.Spec.VolumeMode,
			ClaimRef:               &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: name}},
		},
	}
	if value, ok := node.Labels[key]; ok {
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}},
		}}}}
	}
	if _, err := p.client.CoreV1().PersistentVolumes().Create(ctx, volume, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}
