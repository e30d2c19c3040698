package cluster

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/berth-k8s/berth/pkg/ruleset"
)

// The last valid data of a ruleset ConfigMap is copied, key for key, to a
// ConfigMap beside it. Every later release must read this format; a new format
// takes another label value and another name.
const (
	lastGoodFormat = "v1"

	sourceUIDAnnotation     = "berth.dev/source-uid"
	sourceVersionAnnotation = "berth.dev/source-version"
	oldestVersion           = "1"

	storeTimeout    = 10 * time.Second
	storeRetryDelay = 2 * time.Second
)

// copyName has a stem and a hash of the UID, so a ConfigMap that is deleted and
// made again starts afresh, and long names stay distinct when cut.
var copyName = regexp.MustCompile(`^(.+)-last-good-[0-9a-f]{10}$`)

func lastGoodName(name string, uid types.UID) string {
	sum := sha256.Sum256([]byte(uid))
	return fmt.Sprintf("%s-last-good-%x", stemOf(name), sum[:5])
}

func stemOf(name string) string {
	const maxStem = 200
	return strings.TrimRight(name[:min(len(name), maxStem)], ".-")
}

// stemOfCopy returns "" for a name that is no copy's.
func stemOfCopy(name string) string {
	if parts := copyName.FindStringSubmatch(name); parts != nil {
		return parts[1]
	}
	return ""
}

// lastGoodVersion returns the source's resource version that a copy was made
// from. One made from another UID is older than any.
func lastGoodVersion(lastGood, source *corev1.ConfigMap) string {
	if lastGood.Annotations[sourceUIDAnnotation] != string(source.UID) {
		return oldestVersion
	}
	return cmp.Or(lastGood.Annotations[sourceVersionAnnotation], oldestVersion)
}

func (e *entry) newLastGood() *corev1.ConfigMap {
	source := e.configMap
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Name:            lastGoodName(source.Name, source.UID),
			Namespace:       source.Namespace,
			Labels:          map[string]string{ruleset.LastGoodLabel: lastGoodFormat},
			Annotations:     map[string]string{sourceUIDAnnotation: string(source.UID), sourceVersionAnnotation: e.version},
			OwnerReferences: append([]metav1.OwnerReference{ownerReference(source)}, e.poolUsers...),
		},
		Data:       e.InForce.Data,
		BinaryData: e.InForce.BinaryData,
	}
}

// keepLastGood stores the state after each change, until ctx ends.
func (r *Rules) keepLastGood(ctx context.Context) {
	failures := failureLog{log: logr.FromContextOrDiscard(ctx)}
	var retry <-chan time.Time
	for {
		retrying := false
		select {
		case <-ctx.Done():
			return
		case <-r.unstored:
		case <-retry:
			retrying = true
		}
		retry = time.After(restoreWindow)
		if err := store(ctx, r.client.core.ConfigMaps(r.namespace), r.state.Load); err != nil && ctx.Err() == nil {
			retry = time.After(storeRetryDelay)
			// A race with another replica is settled by the next event.
			if raced := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err); retrying || !raced {
				failures.report(err, "Cannot store the last good rules; retrying")
			}
		}
	}
}

// store brings the copies up to date. One watch delivers sources and copies in
// order, and each write names the version of the copy that it saw. So a replica
// that lags behind another's write conflicts, and never puts older data back.
func store(ctx context.Context, client coreclient.ConfigMapInterface, latest func() *ruleState) error {
	var errs []error
	// Many writes take a while, so each goes by what is known when its turn comes.
	for _, e := range latest().entries {
		if e = latest().find(e.Name); e != nil {
			errs = append(errs, e.store(ctx, client))
		}
	}
	for name := range latest().orphans {
		if o, found := latest().orphans[name]; found && o.isDue() {
			errs = append(errs, deleteCopy(ctx, client, o.ConfigMap))
		}
	}
	return errors.Join(errs...)
}

func (e *entry) store(ctx context.Context, client coreclient.ConfigMapInterface) (err error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	switch {
	case e.InForce == nil:
		// A copy that lost its names must not claim them again later. One that
		// this release cannot read is left for the release that wrote it.
		if e.LastGood != nil && e.stored != nil {
			err = deleteCopy(ctx, client, e.stored)
		}
	case e.configMap.DeletionTimestamp != nil:
		// The garbage collector is removing the copy.
	case e.stored == nil:
		_, err = client.Create(ctx, e.newLastGood(), metav1.CreateOptions{})
	case !holds(e.stored, e.InForce) || e.stored.Labels[ruleset.LastGoodLabel] != lastGoodFormat ||
		e.stored.Annotations[sourceUIDAnnotation] != string(e.configMap.UID) || e.copyLacksPoolUser():
		update := e.newLastGood()
		update.ResourceVersion = e.stored.ResourceVersion
		_, err = client.Update(ctx, update, metav1.UpdateOptions{})
	}
	return err
}

func deleteCopy(ctx context.Context, client coreclient.ConfigMapInterface, lastGood *corev1.ConfigMap) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	err := client.Delete(ctx, lastGood.Name, *metav1.NewRVDeletionPrecondition(lastGood.ResourceVersion))
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
