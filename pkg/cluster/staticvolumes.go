package cluster

import (
	"context"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/pkg/engine/guard"
)

// staticVolumes remembers where each class that provisions nothing has its volumes, until any volume changes.
type staticVolumes struct {
	// listOnDemand is set if no watch or snapshot fills the table of volumes.
	listOnDemand bool
	changes      atomic.Uint64

	mu      sync.Mutex
	version uint64
	byClass map[string]*guard.StaticVolumes
}

// staticVolumesOf returns nil if the class has no volume, or one that every node can reach.
func (f *Facts) staticVolumesOf(ctx context.Context, class string) (*guard.StaticVolumes, error) {
	s := &f.staticVolumes
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listOnDemand && !f.volumes.isLoaded() {
		if _, err := f.volumes.load(ctx, metav1.NamespaceAll); err != nil {
			return nil, unlessForbidden(err)
		}
	}
	if version := s.changes.Load(); s.byClass == nil || version != s.version {
		s.version, s.byClass = version, map[string]*guard.StaticVolumes{}
	}
	volumes, known := s.byClass[class]
	if !known {
		if terms := f.termsOfClass(class); terms != nil {
			volumes = &guard.StaticVolumes{Class: class, Version: s.version, Terms: terms}
		}
		s.byClass[class] = volumes
	}
	return volumes, nil
}

// termsOfClass returns the distinct terms of a class's volumes, or nil if one has none.
func (f *Facts) termsOfClass(class string) (terms []corev1.NodeSelectorTerm) {
	seen := sets.New[string]()
	for volume := range f.volumes.all() {
		if volume.class != class {
			continue
		} else if volume.Terms == nil {
			return nil
		}
		for _, term := range volume.Terms {
			if text := term.String(); !seen.Has(text) {
				seen.Insert(text)
				terms = append(terms, term)
			}
		}
	}
	return terms
}
