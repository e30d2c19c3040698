package catalog_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/berth-k8s/berth/pkg/engine/catalog"
)

func TestChartGrantsExactlyTheApplicationObjects(t *testing.T) {
	const path = "../../../deploy/helm/berth/files/application-objects.yaml"
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var granted, needed []string
	require.NoError(t, yaml.UnmarshalStrict(text, &granted))
	for _, resource := range catalog.Resources() {
		needed = append(needed, resource.String())
	}
	assert.ElementsMatch(t, needed, granted, "edit %s, then run `make kustomize`", path)
}
