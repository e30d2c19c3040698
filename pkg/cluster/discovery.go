package cluster

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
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

// versions returns those that serve a resource, best first. The best is the one
// that objects are stored in, since reading it calls no conversion webhook.
func (d *discovery) versions(ctx context.Context, resource schema.GroupResource, namespaced bool) ([]string, error) {
	i := slices.IndexFunc(d.groups.Groups, func(group metav1.APIGroup) bool { return group.Name == resource.Group })
	if i < 0 {
		return nil, nil
	}
	var versions []string
	// Versions come in order of preference. Not each has all the group's resources.
	for _, version := range d.groups.Groups[i].Versions {
		var list metav1.APIResourceList
		if err := d.get(ctx, "/apis/"+version.GroupVersion, &list); err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		for _, r := range list.APIResources {
			switch {
			case r.Name != resource.Resource || r.Namespaced != namespaced:
			case r.StorageVersionHash == storageVersionHash(version.GroupVersion, r.Kind):
				versions = slices.Insert(versions, 0, version.Version)
			default:
				versions = append(versions, version.Version)
			}
		}
	}
	return versions, nil
}

// storageVersionHash is how API servers compute that field. They do not promise
// it, so it decides only the order in which versions are tried.
func storageVersionHash(groupVersion, kind string) string {
	sum := sha256.Sum256([]byte(groupVersion + "/" + kind))
	return base64.StdEncoding.EncodeToString(sum[:8])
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
