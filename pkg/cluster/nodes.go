package cluster

import (
	"net/http"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"

	"github.com/berth-k8s/berth/pkg/kube"
)

// placementFields are what a watch decodes of a node. Each kubelet's status
// report sends the whole node, which is mostly images and managed fields.
var placementFields = protoFields{
	metadataField: {1: nil, 6: nil, 11: nil}, // name, resourceVersion, labels
	specField:     nil,
	statusField:   {2: nil}, // allocatable
}

// trimmedNode is a Node that takes only placementFields from protobuf.
type trimmedNode struct{ corev1.Node }

func (n *trimmedNode) Unmarshal(message []byte) error {
	message, err := placementFields.trim(nil, message)
	if err != nil {
		return err
	}
	return n.Node.Unmarshal(message)
}

// newNodeWatcher returns a client that decodes nodes as trimmedNodes.
func newNodeWatcher(config *rest.Config, transport *http.Client) (rest.Interface, error) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypeWithName(corev1.SchemeGroupVersion.WithKind("Node"), &trimmedNode{})
	metav1.AddToGroupVersion(scheme, corev1.SchemeGroupVersion)
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/api", &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	return rest.RESTClientForConfigAndClient(config, transport)
}

// newNodeTable lists whole nodes, and watches trimmed ones.
func (c *Client) newNodeTable() *table[kube.Node] {
	nodes := c.coreSource("nodes")
	nodes.watch = wholeSource(c.nodeWatcher, "nodes").watch
	return newTable(nodes, func(node runtime.Object) *kube.Node {
		if trimmed, ok := node.(*trimmedNode); ok {
			return kube.NodeOf(&trimmed.Node)
		}
		return kube.NodeOf(node.(*corev1.Node))
	})
}
