package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// commandTimeout is a command's deadline for one read; no pod waits on it.
const commandTimeout = 30 * time.Second

// Scan says what a snapshot covers, and hears how it goes.
type Scan struct {
	// Namespace is empty for all. Pods are listed in every one that may be read.
	Namespace string
	// Kinds names the pods and workloads to list.
	Kinds []string
	// Listing is told of each list before it starts, and as it goes on.
	Listing func(what string)
	// Forbidden is told of each custom resource that is left out for that reason.
	Forbidden func(resource string)
	// LabelsLost is told why pods' overwritten labels cannot be restored.
	LabelsLost func(err error)
}

// Snapshot lists the objects, and then every fact: in that order, each object's
// owner and namespace is among them. It never calls the API server again.
// It closes a client's file, which would otherwise take a third of a report's memory.
func (c *Client) Snapshot(ctx context.Context, mode Mode, scan Scan) (*simulate.Snapshot, error) {
	if c.file != nil {
		defer c.file.Close()
	}
	f := newFacts(c, mode, nil)
	s := &simulate.Snapshot{Facts: f, Scope: scan.Namespace, Excludes: mode.Excludes}
	if err := c.listObjects(ctx, scan, s, f.workloads); err != nil {
		return nil, err
	}
	if mode.Balance {
		s.Balance()
	}
	if err := c.restoreLabels(ctx, scan, s.InScope()...); err != nil {
		return nil, err
	}
	if err := cmp.Or(c.loadWebhook(ctx, mode.Namespace, s), c.loadBudgets(ctx, s)); err != nil {
		return nil, err
	}
	scan.Listing("nodes, namespaces and volumes")
	if err := f.loadNodes(ctx, s); err != nil {
		return nil, err
	}
	if err := cmp.Or(f.loadNamespaces(ctx, s), loadAll(ctx, metav1.NamespaceAll, f.volumes)); err != nil {
		return nil, err
	}
	scan.Listing("workloads and claims")
	if err := loadAll(ctx, scan.Namespace, f.namespacedTables(scan.Kinds...)...); err != nil {
		return nil, err
	}
	if err := f.loadFollowersClaims(ctx, s); err != nil {
		return nil, err
	}
	scan.Listing("application objects")
	return s, f.attachCustoms(ctx, scan, func(t loader) error { return loadAll(ctx, scan.Namespace, t) })
}

// OnDemand lists the objects and the nodes, and reads each other fact when it is asked for.
func (c *Client) OnDemand(ctx context.Context, mode Mode, scan Scan) (*simulate.Snapshot, error) {
	f := newFacts(c, mode, &liveReader{timeout: commandTimeout})
	f.volumeIndex.onDemand = f.volumes
	s := &simulate.Snapshot{Facts: f, Scope: scan.Namespace}
	if err := c.listObjects(ctx, scan, s, nil); err != nil {
		return nil, err
	}
	if mode.Balance {
		s.Balance()
	}
	if err := f.loadNodes(ctx, s); err != nil {
		return nil, err
	}
	// Only pods of other namespaces make their labels matter.
	if len(s.Pods) > 0 && !s.ScopeOnly {
		if err := f.loadNamespaces(ctx, s); err != nil {
			return nil, err
		}
	}
	return s, f.attachCustoms(ctx, scan, func(t loader) error {
		_, err := t.firstPage(ctx, scan.Namespace)
		return err
	})
}

var budgets = policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets")

func (c *Client) loadBudgets(ctx context.Context, s *simulate.Snapshot) error {
	_, err := c.builtInSource(budgets).each(ctx, s.Scope, "", s.Add)
	if apierrors.IsForbidden(err) {
		s.BudgetsUnread, err = err, nil
	}
	return err
}

// loadFollowersClaims reads, if it may, the claims of the pods out of scope that a move of others could make move too.
func (f *Facts) loadFollowersClaims(ctx context.Context, s *simulate.Snapshot) error {
	listed := map[string]bool{s.Scope: true}
	for _, pod := range s.Pods {
		if namespace := pod.Object.Namespace; s.Scope != "" && pod.HasAffinity && len(pod.Object.Spec.Claims) > 0 && !listed[namespace] {
			listed[namespace] = true
			if _, err := f.claims.source.each(ctx, namespace, "", f.claims.put); unlessForbidden(err) != nil {
				return err
			}
		}
	}
	return nil
}

// loadNodes gives the facts and the snapshot the same nodes, from one list.
func (f *Facts) loadNodes(ctx context.Context, s *simulate.Snapshot) error {
	_, err := f.nodeRows.source.each(ctx, metav1.NamespaceAll, "", func(node runtime.Object) error {
		return errors.Join(f.nodeRows.put(node), s.Add(node))
	})
	f.indexNodes()
	return err
}

func (f *Facts) loadNamespaces(ctx context.Context, s *simulate.Snapshot) error {
	_, err := f.namespaces.source.each(ctx, metav1.NamespaceAll, "", func(namespace runtime.Object) error {
		s.AddNamespace(namespace.(metav1.Object))
		return f.namespaces.put(namespace)
	})
	return err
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

// CheckScope fails if no namespace in a snapshot's scope takes part, or only empty ones while others have pods: to check nothing is no pass.
func (m Mode) CheckScope(ctx context.Context, s *simulate.Snapshot) error {
	inUse := sets.New[string]()
	for _, pod := range s.InScope() {
		if !m.Excludes(pod.Object.Namespace) {
			inUse.Insert(pod.Object.Namespace)
		}
	}
	if len(inUse) == 0 {
		inUse = sets.KeySet(s.Namespaces)
	}
	for name := range inUse {
		if s.Scope == "" || s.Scope == name {
			if namespace, err := s.Facts.Namespace(ctx, name); namespace != nil || err != nil {
				return err
			}
		}
	}
	const elsewhere = "choose another with -n, or all with -A"
	switch _, exists := s.Namespaces[s.Scope]; {
	case s.Scope == "":
		return fmt.Errorf("nothing was checked: no namespace takes part, or none that has a workload; label one %s=true", engine.EnabledLabel)
	case !exists:
		return fmt.Errorf("nothing was checked: namespace %s does not exist; %s", s.Scope, elsewhere)
	case m.Excludes(s.Scope):
		return fmt.Errorf("nothing was checked: namespace %s takes no part, since Berth excludes it; %s", s.Scope, elsewhere)
	default:
		return fmt.Errorf("nothing was checked: namespace %s takes no part; label it %s=true, or %s", s.Scope, engine.EnabledLabel, elsewhere)
	}
}

// TakeAll makes a snapshot's namespaces take part whatever their labels say, but for those that the mode excludes.
func (m Mode) TakeAll(s *simulate.Snapshot) { s.Facts = allTakePart{s.Facts, m, s.Namespaces} }

type allTakePart struct {
	engine.Facts
	mode   Mode
	labels map[string]kube.Labels
}

func (f allTakePart) Namespace(_ context.Context, name string) (*engine.Namespace, error) {
	if f.mode.Excludes(name) {
		return nil, nil
	}
	labels := map[string]string{}
	for _, label := range f.labels[name] {
		labels[label.Key] = label.Value
	}
	return engine.NewNamespace(name, labels, nil), nil
}
