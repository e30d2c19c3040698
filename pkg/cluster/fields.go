package cluster

import "github.com/berth-k8s/berth/pkg/kube"

// What is decoded of each resource's list. The rest is most of an object, and of the cost of a large list.

// managedFieldsField is in an object's metadata.
const managedFieldsField = 17

var (
	unmanagedMetadata = protoFields{otherFields: nil, managedFieldsField: omitted}
	// storageFields serve a claim or a volume. Of the status they keep the phase.
	storageFields = protoFields{metadataField: unmanagedMetadata, specField: nil, statusField: {1: nil}}
	// containerFields are what a snapshot reads of a container: name, image, ports, resources and restartPolicy.
	containerFields = protoFields{1: nil, 2: nil, 6: nil, 8: nil, 24: nil}

	// factTemplate is what engine.TemplateOf reads: the annotations and the tolerations.
	factTemplate = protoFields{metadataField: {12: nil}, specField: {22: nil}}
	// snapshotTemplate trims the containers and the init containers.
	snapshotTemplate = protoFields{metadataField: nil, specField: {otherFields: nil, 2: containerFields, 20: containerFields}}
)

// workloadFields trims the template of the kinds that a cluster has many of. They hold it in the same field.
func workloadFields(kind string, template protoFields) protoFields {
	fields := protoFields{otherFields: nil, metadataField: unmanagedMetadata}
	if kind == kube.KindDeployment || kind == kube.KindReplicaSet || kind == kube.KindStatefulSet {
		fields[specField] = protoFields{otherFields: nil, 3: template}
	}
	return fields
}

func (s resourceReader) listing(fields protoFields) resourceReader {
	s.listed = fields
	return s
}
