package cluster

import (
	"context"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/engine/guard"
)

// volumeIndex finds the volumes that an unbound claim could get.
type volumeIndex struct {
	// onDemand is the table of volumes, if no watch or snapshot fills it.
	onDemand loader

	mu      sync.Mutex
	byClaim map[key][]*volumeRow
	byClass map[string]sets.Set[*volumeRow]
	// static remembers a class's volumes until one changes, and changes counts those of all classes.
	static  map[string]*guard.StaticVolumes
	changes uint64
}

func newVolumeIndex(volumes *table[volumeRow]) *volumeIndex {
	x := &volumeIndex{byClaim: map[key][]*volumeRow{}, byClass: map[string]sets.Set[*volumeRow]{}, static: map[string]*guard.StaticVolumes{}}
	volumes.onRow = x.replace
	return x
}

func (x *volumeIndex) replace(before, after *volumeRow) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.changes++
	if before != nil {
		delete(x.static, before.class)
		x.byClass[before.class].Delete(before)
		x.byClaim[before.claim] = slices.DeleteFunc(x.byClaim[before.claim], func(row *volumeRow) bool { return row == before })
		if len(x.byClaim[before.claim]) == 0 {
			delete(x.byClaim, before.claim)
		}
	}
	if after == nil || after.spent {
		return
	}
	delete(x.static, after.class)
	if x.byClass[after.class] == nil {
		x.byClass[after.class] = sets.New[*volumeRow]()
	}
	if x.byClass[after.class].Insert(after); after.claim.name != "" {
		x.byClaim[after.claim] = append(x.byClaim[after.claim], after)
	}
}

func (x *volumeIndex) fill(ctx context.Context) error {
	if x.onDemand == nil || x.onDemand.isLoaded() {
		return nil
	}
	return loadAll(ctx, metav1.NamespaceAll, x.onDemand)
}

// reservedFor returns the volume that names an unbound claim as its own, or nil.
func (x *volumeIndex) reservedFor(ctx context.Context, claim key, uid string) (*engine.Volume, error) {
	if err := x.fill(ctx); err != nil {
		return nil, unlessForbidden(err)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, row := range x.byClaim[claim] {
		if row.claimUID == "" || row.claimUID == uid {
			return &row.Volume, nil
		}
	}
	return nil, nil
}

// ofClass returns nil if the volumes may not be read.
func (x *volumeIndex) ofClass(ctx context.Context, class string) (*guard.StaticVolumes, error) {
	if err := x.fill(ctx); err != nil {
		return nil, unlessForbidden(err)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.static[class] == nil {
		static := &guard.StaticVolumes{Class: class, Version: x.changes}
		for row := range x.byClass[class] {
			static.Volumes = append(static.Volumes, guard.StaticVolume{Storage: row.offer, Terms: row.Terms})
		}
		x.static[class] = static
	}
	return x.static[class], nil
}
