package cluster

import (
	"bytes"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// replicaFields are the parts of a pod's spec that are alike in replicas. Affinity is
// too, but a snapshot both reads it as it is stored and then changes it.
var replicaFields = protoFields{
	2:  containerFields, // containers
	7:  nil,             // nodeSelector
	20: containerFields, // initContainers
	22: nil,             // tolerations
	33: nil,             // topologySpreadConstraints
}

// podDecoder decodes a list's pods for a snapshot. Replicas are listed together, so it
// decodes their replicaFields once. A pod is valid until the next, and while its message is.
type podDecoder struct {
	pod corev1.Pod
	// shared is the last pod's replicaFields, and sharedText the same as protobuf.
	shared     corev1.PodSpec
	sharedText []byte
	// alike is memory for the next pod's.
	alike []byte
}

func (d *podDecoder) decode(message []byte) (runtime.Object, error) {
	d.pod = corev1.Pod{}
	return &d.pod, eachField(message, func(field protoField) error {
		switch field.number {
		case metadataField:
			return d.decodeMetadata(field.value)
		case specField:
			return d.decodeSpec(field.value)
		case statusField:
			return d.pod.Status.Unmarshal(field.value)
		}
		return nil
	})
}

// decodeMetadata gives each entry of the managed fields only its field set, and does not copy that.
func (d *podDecoder) decodeMetadata(message []byte) error {
	const fieldsV1, raw = 7, 1
	return eachField(message, func(field protoField) error {
		if field.number != managedFieldsField {
			return d.pod.ObjectMeta.Unmarshal(field.whole)
		}
		set, err := valueAt(field.value, fieldsV1, raw)
		entry := metav1.ManagedFieldsEntry{FieldsV1: &metav1.FieldsV1{Raw: set}} // SetRawBytes would copy.
		d.pod.ManagedFields = append(d.pod.ManagedFields, entry)
		return err
	})
}

func (d *podDecoder) decodeSpec(message []byte) (err error) {
	if d.alike, err = replicaFields.trim(d.alike[:0], message); err != nil {
		return err
	}
	if !bytes.Equal(d.alike, d.sharedText) {
		d.shared, d.sharedText, d.alike = corev1.PodSpec{}, d.alike, d.sharedText
		if err := d.shared.Unmarshal(d.sharedText); err != nil {
			return err
		}
	}
	d.pod.Spec = d.shared
	return eachField(message, func(field protoField) error {
		if _, isShared := replicaFields[field.number]; isShared {
			return nil
		}
		return d.pod.Spec.Unmarshal(field.whole)
	})
}
