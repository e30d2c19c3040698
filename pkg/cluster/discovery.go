package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// discovery is the API server's groups at one moment. Unlike client-go's, it
// asks only about the few groups that Berth reads.
type discovery struct {
	client *Client
	groups metav1.APIGroupList
}

func (c *Client) discover(ctx context.Context) (*discovery, error) {
	d := &discovery{client: c}
	return d, d.get(ctx, "/apis", &d.groups)
}

// version returns the most preferred version that serves a resource, or "".
func (d *discovery) version(ctx context.Context, resource schema.GroupResource) (string, error) {
	i := slices.IndexFunc(d.groups.Groups, func(group metav1.APIGroup) bool { return group.Name == resource.Group })
	if i < 0 {
		return "", nil
	}
	// Versions come in order of preference. Not each has all the group's resources.
	for _, version := range d.groups.Groups[i].Versions {
		var list metav1.APIResourceList
		if err := d.get(ctx, "/apis/"+version.GroupVersion, &list); err != nil && !apierrors.IsNotFound(err) {
			return "", err
		}
		if slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Resource && r.Namespaced }) {
			return version.Version, nil
		}
	}
	return "", nil
}

func (d *discovery) get(ctx context.Context, path string, into runtime.Object) error {
	body, err := d.client.core.RESTClient().Get().AbsPath(path).SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, into)
	}
	if err != nil {
		return fmt.Errorf("discovering %s: %w", path, err)
	}
	return nil
}
