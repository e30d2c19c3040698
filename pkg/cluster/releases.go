package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
)

const (
	lineageGroupLabel = "apps.cozystack.io/application.group"
	lineageKindLabel  = "apps.cozystack.io/application.kind"
	lineageNameLabel  = "apps.cozystack.io/application.name"
	// applicationPrefix marks the annotations that Cozystack copies from an application.
	applicationPrefix = "apps.cozystack.io-"

	// notText stands for a value of the wrong type, so that the engine warns of
	// it without our keeping it.
	notText = "<not text>"
)

var releaseResource = schema.GroupResource{Group: "helm.toolkit.fluxcd.io", Resource: "helmreleases"}

type lineageKey struct {
	namespace string
	engine.Lineage
}

type releaseRow struct {
	engine.Release
	lineage lineageKey
	name    string
	created time.Time
	// stub says that its settings were too large to keep.
	stub bool
}

// olderFirst ranks the releases of one lineage: an application's own is older
// than any that its chart made.
func olderFirst(a, b *releaseRow) int {
	return cmp.Or(a.created.Compare(b.created), strings.Compare(a.name, b.name))
}

// releaseTable finds HelmReleases by their lineage labels.
type releaseTable struct {
	*table[releaseRow]
	byLineage sync.Map // lineageKey to *[]*releaseRow, never empty, older first
}

func (c *Client) newReleaseTable(version string) *releaseTable {
	t := &releaseTable{table: newTable(c.releaseSource(version), slimRelease)}
	t.onRow, t.trim = t.index, stubOversizeRelease
	return t
}

func (t *releaseTable) rowsOf(lineage lineageKey) []*releaseRow {
	if rows, found := t.byLineage.Load(lineage); found {
		return *rows.(*[]*releaseRow)
	}
	return nil
}

// index adds before it removes, so that a reader never sees a gap.
func (t *releaseTable) index(before, after *releaseRow) {
	for _, changed := range []*releaseRow{after, before} {
		if changed == nil {
			continue
		}
		rows := slices.DeleteFunc(slices.Clone(t.rowsOf(changed.lineage)), func(row *releaseRow) bool { return row == before })
		if changed == after {
			rows = append(rows, after)
			slices.SortFunc(rows, olderFirst)
		}
		if len(rows) == 0 {
			t.byLineage.Delete(changed.lineage)
		} else {
			t.byLineage.Store(changed.lineage, &rows)
		}
	}
}

func (t *releaseTable) findByLineage(ctx context.Context, live *liveReader, lineage lineageKey) (*releaseRow, error) {
	if rows := t.rowsOf(lineage); len(rows) > 0 && !rows[0].stub {
		return rows[0], nil
	}
	if live == nil || !isNamespaceName(lineage.namespace) {
		return nil, nil
	}
	selector, invalid := labels.ValidatedSelectorFromSet(labels.Set{
		lineageGroupLabel: lineage.Group, lineageKindLabel: lineage.Kind, lineageNameLabel: lineage.Name,
	})
	if invalid != nil {
		return nil, nil //nolint:nilerr // No release has labels that are not valid.
	}
	namespace, query := strings.Clone(lineage.namespace), selector.String()
	return question[releaseRow]{
		resource: t.source.resource,
		subject:  namespace + "/" + query,
		wanted:   anyRow[releaseRow],
		ask: func(ctx context.Context) (oldest *releaseRow, err error) {
			_, err = t.source.each(ctx, namespace, query, func(object runtime.Object) error {
				row, err := t.slim(object)
				if row != nil && (oldest == nil || olderFirst(row, oldest) < 0) {
					oldest = row
				}
				return err
			})
			return oldest, err
		},
	}.read(ctx, live)
}

// slimRelease keeps our keys alone: the other values may hold passwords.
func slimRelease(release *unstructured.Unstructured) *releaseRow {
	lineage, whole := engine.LineageOf(kube.LabelsOf(release.GetLabels()))
	if !whole {
		return nil
	}
	values := map[string]string{}
	for field, setting := range releaseValues {
		if text := releaseValue(release, field); text != "" {
			values[setting] = text
		}
	}
	annotations := map[string]string{}
	for name, value := range release.GetAnnotations() {
		if name, copied := strings.CutPrefix(name, applicationPrefix); copied {
			annotations[name] = value
		}
	}
	return &releaseRow{
		Release: engine.Release{Values: engine.SettingsOf(values), Annotations: engine.SettingsOf(annotations)},
		lineage: lineageKey{release.GetNamespace(), lineage},
		name:    release.GetName(),
		created: release.GetCreationTimestamp().Time,
	}
}

// releaseValues gives the setting that each of our values stands for.
var releaseValues = map[string]string{"topologyPolicy": engine.TopologyPolicyKey, "nodeSelector": engine.NodeSelectorKey}

func releaseValue(release *unstructured.Unstructured, field string) string {
	value, _, _ := unstructured.NestedFieldNoCopy(release.Object, "spec", "values", field)
	return settingText(value)
}

// settingText writes a Helm value as the annotation of the same meaning.
func settingText(value any) string {
	var items []string
	switch value := value.(type) {
	case nil:
	case string:
		return value
	case []any:
		for _, item := range value {
			items = append(items, itemText(item))
		}
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if value[name] != nil { // To Helm, null removes a key.
				items = append(items, itemText(name)+"="+itemText(value[name]))
			}
		}
	default:
		return notText
	}
	return strings.Join(items, ",")
}

func itemText(item any) string {
	switch item := item.(type) {
	case string:
		if strings.ContainsAny(item, ",=") {
			return strconv.Quote(item) // It stays invalid, where it would have read as two items.
		}
		return item
	case bool:
		return strconv.FormatBool(item)
	case int64:
		return strconv.FormatInt(item, 10)
	default:
		return notText
	}
}
