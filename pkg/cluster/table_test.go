package cluster

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestLoadPagesAndDropsWhatIsGone(t *testing.T) {
	var pages [][]string
	names := newTable(resourceReader{list: func(_ context.Context, _ string, options metav1.ListOptions) (runtime.Object, error) {
		assert.Empty(t, options.ResourceVersion)
		assert.EqualValues(t, pageSize, options.Limit)
		page, _ := strconv.Atoi(options.Continue)
		if pages[page] == nil {
			return nil, errors.New("the continue token expired")
		}
		list := &metav1.PartialObjectMetadataList{ListMeta: metav1.ListMeta{ResourceVersion: "7"}}
		if page+1 < len(pages) {
			list.Continue = strconv.Itoa(page + 1)
		}
		for _, name := range pages[page] {
			list.Items = append(list.Items, *metadataOf("", name, "", nil))
		}
		return list, nil
	}}, func(object *metav1.PartialObjectMetadata) *string { return new(object.Name) })
	var settled [][]string
	names.onSettled = func() {
		var rows []string
		for row := range names.all() {
			rows = append(rows, *row)
		}
		settled = append(settled, slices.Sorted(slices.Values(rows)))
	}

	pages = [][]string{{"a", "b"}, {"c"}}
	version, err := names.load(t.Context(), "")
	require.NoError(t, err)
	assert.Equal(t, "7", version)

	pages = [][]string{{"d"}, nil}
	_, err = names.load(t.Context(), "")
	require.Error(t, err)
	assert.NotNil(t, names.get(key{name: "c"}), "a list that breaks off removes nothing")

	pages = [][]string{{"b"}, {"e"}}
	_, err = names.load(t.Context(), "")
	require.NoError(t, err)
	assert.Equal(t, [][]string{{"a", "b", "c"}, {"b", "e"}}, settled)
}
