// Package cluster supplies the engine with rules and facts from an API server.
//
// The webhook keeps both current with watches. The commands read them once,
// through the same code, and so reach the same decisions.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/berth-k8s/berth/pkg/cluster/snapshotfile"
)

// Client talks to one API server.
type Client struct {
	core     coreclient.CoreV1Interface
	metadata metadata.Interface
	dynamic  dynamic.Interface
	// file is set if a snapshot stands for the API server.
	file *snapshotfile.File
	// nodeWatcher decodes only a part of each node.
	nodeWatcher rest.Interface
}

// NewClient returns a client that is not throttled on our side: a live read
// holds up a pod's creation, and must not queue behind other calls.
func NewClient(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.QPS, config.RateLimiter = -1, nil
	config.WarningHandlerWithContext = rest.NoWarnings{}
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.Wrap(meterPages)
	// client-go pings a quiet connection, and takes 45 s to give it up. These
	// variables are its only setting for that.
	for name, seconds := range map[string]string{"HTTP2_READ_IDLE_TIMEOUT_SECONDS": "2", "HTTP2_PING_TIMEOUT_SECONDS": "4"} {
		if err := os.Setenv(name, cmp.Or(os.Getenv(name), seconds)); err != nil {
			return nil, err
		}
	}
	transport, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("connecting to the cluster: %w", err)
	}
	var c Client
	var errs [4]error
	c.core, errs[0] = coreclient.NewForConfigAndClient(config, transport)
	c.metadata, errs[1] = metadata.NewForConfigAndClient(config, transport)
	c.dynamic, errs[2] = dynamic.NewForConfigAndClient(config, transport)
	c.nodeWatcher, errs[3] = newNodeWatcher(config, transport)
	return &c, errors.Join(errs[:]...)
}

// resourceReader reads one resource. An empty namespace is the whole cluster.
type resourceReader struct {
	resource string
	get      func(ctx context.Context, namespace, name string) (runtime.Object, error)
	list     func(ctx context.Context, namespace string, options metav1.ListOptions) (runtime.Object, error)
	watch    func(ctx context.Context, namespace string, options metav1.ListOptions) (watch.Interface, error)
	// listed, if set, is all that is decoded of a list's protobuf items.
	listed protoFields
	// decodeItem, if set, takes the place of the usual decoding of a list's protobuf items.
	decodeItem func(message []byte) (runtime.Object, error)
}

func (c *Client) coreSource(resource string) resourceReader {
	return wholeSource(c.core.RESTClient(), resource)
}

// wholeSource reads whole objects of a built-in resource.
func wholeSource(group rest.Interface, resource string) resourceReader {
	return readerOf(resource, func(namespace string) *rest.Request {
		return group.Get().NamespaceIfScoped(namespace, namespace != "").Resource(resource)
	})
}

// builtInSource is wholeSource for any group. The core client decodes them all.
func (c *Client) builtInSource(resource schema.GroupVersionResource) resourceReader {
	if resource.Group == "" {
		return c.coreSource(resource.Resource)
	}
	return readerOf(resource.GroupResource().String(), func(namespace string) *rest.Request {
		return c.groupRequest(resource).NamespaceIfScoped(namespace, namespace != "")
	})
}

// clusterWideSource is builtInSource for a resource that has no namespaces. It reads the same for any.
func (c *Client) clusterWideSource(resource schema.GroupVersionResource) resourceReader {
	return readerOf(resource.GroupResource().String(), func(string) *rest.Request { return c.groupRequest(resource) })
}

func (c *Client) groupRequest(resource schema.GroupVersionResource) *rest.Request {
	return c.core.RESTClient().Get().AbsPath("apis", resource.Group, resource.Version).Resource(resource.Resource)
}

func readerOf(resource string, request func(namespace string) *rest.Request) resourceReader {
	return resourceReader{
		resource: resource,
		get: func(ctx context.Context, namespace, name string) (runtime.Object, error) {
			return request(namespace).Name(name).Do(ctx).Get()
		},
		list: func(ctx context.Context, namespace string, options metav1.ListOptions) (runtime.Object, error) {
			return readPage(ctx, request(namespace).VersionedParams(&options, metav1.ParameterCodec))
		},
		watch: func(ctx context.Context, namespace string, options metav1.ListOptions) (watch.Interface, error) {
			options.Watch = true
			return request(namespace).VersionedParams(&options, metav1.ParameterCodec).Watch(ctx)
		},
	}
}

// metadataSource reads the metadata of any resource.
func (c *Client) metadataSource(resource schema.GroupVersionResource) resourceReader {
	client := c.metadata.Resource(resource)
	return resourceReader{
		resource: resource.GroupResource().String(),
		get: func(ctx context.Context, namespace, name string) (runtime.Object, error) {
			return client.Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
		},
		list: func(ctx context.Context, namespace string, options metav1.ListOptions) (runtime.Object, error) {
			return client.Namespace(namespace).List(ctx, options)
		},
		watch: func(ctx context.Context, namespace string, options metav1.ListOptions) (watch.Interface, error) {
			return client.Namespace(namespace).Watch(ctx, options)
		},
	}
}

// Observer is told what operators should be able to see.
type Observer interface {
	// LiveRead counts a call made for a cache miss: "found", "absent" or "error".
	LiveRead(resource, result string)
	// WatchFailed counts a failed attempt to list or watch, by resource.
	WatchFailed(resource string)
	// Forbidden says whether Berth is denied a custom resource.
	Forbidden(resource string, forbidden bool)
	// RulesChanged names the rules that are about to come into force.
	RulesChanged(rules []string)
	// RulesetsChecked says of each ruleset ConfigMap whether its content is in force.
	RulesetsChecked(valid map[string]bool)
	// EventDropped counts an Event that could not be sent.
	EventDropped()
}
