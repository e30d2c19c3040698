package cluster

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// commandTimeout is a command's deadline for one read; no pod waits on it.
const commandTimeout = 30 * time.Second

// Scan says what a snapshot covers, and hears how it goes.
type Scan struct {
	// Namespace is empty for all.
	Namespace string
	// Listing is told of each list before it starts.
	Listing func(what string)
	// Forbidden is told of each custom resource that is left out for that reason.
	Forbidden func(resource string)
}

// Snapshot lists every fact once. It never calls the API server again.
func (c *Client) Snapshot(ctx context.Context, mode Mode, scan Scan) (*Facts, error) {
	f := newFacts(c, mode, nil)
	scan.Listing("nodes, namespaces and volumes")
	if err := loadAll(ctx, metav1.NamespaceAll, f.nodeRows, f.namespaces, f.volumes); err != nil {
		return nil, err
	}
	f.indexNodes()
	scan.Listing("workloads and claims")
	if err := loadAll(ctx, scan.Namespace, f.namespacedTables()...); err != nil {
		return nil, err
	}
	scan.Listing("application objects")
	return f, f.attachCustoms(ctx, scan, func(t loader) error { return loadAll(ctx, scan.Namespace, t) })
}

// OnDemand lists the nodes, and reads each other fact when it is asked for.
func (c *Client) OnDemand(ctx context.Context, mode Mode, scan Scan) (*Facts, error) {
	f := newFacts(c, mode, &liveReader{timeout: commandTimeout})
	if err := loadAll(ctx, metav1.NamespaceAll, f.nodeRows); err != nil {
		return nil, err
	}
	f.indexNodes()
	return f, f.attachCustoms(ctx, scan, func(t loader) error {
		_, err := t.firstPage(ctx, scan.Namespace)
		return err
	})
}

func loadAll(ctx context.Context, namespace string, tables ...loader) error {
	for _, t := range tables {
		if _, err := t.load(ctx, namespace); err != nil {
			return err
		}
	}
	return nil
}

// attachCustoms gives each custom resource that exists a table, and reads it.
func (f *Facts) attachCustoms(ctx context.Context, scan Scan, read func(loader) error) error {
	served, err := f.client.discover(ctx)
	if err != nil {
		return err
	}
	for _, resource := range f.customs {
		table, err := resource.attach(ctx, served)
		if table != nil {
			err = read(table)
		}
		switch {
		case apierrors.IsForbidden(err):
			scan.Forbidden(resource.name())
			resource.detach()
		case apierrors.IsNotFound(err):
			resource.detach()
		case err != nil:
			return err
		}
	}
	return nil
}
