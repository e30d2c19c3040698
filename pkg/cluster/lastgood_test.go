package cluster

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/yaml"
	fakecore "k8s.io/client-go/kubernetes/typed/core/v1/fake"
	clienttesting "k8s.io/client-go/testing"
)

// The sample was written by the first release, and must never be edited.
func TestAVersion1CopyIsReadAndWrittenAlike(t *testing.T) {
	sample, err := os.ReadFile("testdata/last-good-v1.yaml")
	require.NoError(t, err)
	var list corev1.ConfigMapList
	require.NoError(t, yaml.UnmarshalStrict(sample, &list))
	source, lastGood := &list.Items[0], &list.Items[1]

	state := new(ruleState).next(change{source.Name: source, lastGood.Name: lastGood})
	require.Equal(t, "databases: poolers !", summary(state))
	assert.Equal(t, "databases/rules.yaml", state.contents()[0].Rulesets[0].Rules[0].Position.Source)
	assert.Equal(t, lastGood, state.entries[0].newLastGood())
}

func TestACopyHasAValidNameOfItsOwn(t *testing.T) {
	long := strings.Repeat("a", 199) + "." + strings.Repeat("b", 53)
	first := lastGoodName(long, "1")
	assert.Empty(t, validation.IsDNS1123Subdomain(first))
	assert.NotEqual(t, first, lastGoodName(long, "2"))
}

// writesOf returns each write that storing makes, with the version that it requires.
func writesOf(t *testing.T, state *ruleState) []string {
	client := &fakecore.FakeCoreV1{Fake: &clienttesting.Fake{}}
	require.NoError(t, store(t.Context(), client.ConfigMaps(""), func() *ruleState { return state }))
	var writes []string
	for _, action := range client.Actions() {
		switch action := action.(type) {
		case clienttesting.CreateActionImpl:
			writes = append(writes, "create")
		case clienttesting.UpdateActionImpl:
			writes = append(writes, "update if "+action.Object.(*corev1.ConfigMap).ResourceVersion)
		case clienttesting.DeleteActionImpl:
			writes = append(writes, "delete if "+*action.DeleteOptions.Preconditions.ResourceVersion)
		}
	}
	return writes
}

func TestStoringWritesOnlyOverTheCopyThatItSaw(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*world)
		want   []string
	}{
		"nothing changed":          {func(w *world) { w.write("a: x") }, nil},
		"broken":                   {func(w *world) { w.write("a: !") }, nil},
		"edited":                   {func(w *world) { w.write("a: y") }, []string{"update if 2"}},
		"another is made":          {func(w *world) { w.write("b: y") }, []string{"create"}},
		"deleted":                  {func(w *world) { w.write("a: -") }, []string{"delete if 2"}},
		"unlabelled":               {func(w *world) { w.configMaps["a"].Labels = nil }, []string{"delete if 2"}},
		"deleted and made again":   {func(w *world) { w.write("a: -", "a: x") }, []string{"create", "delete if 2"}},
		"its copy is damaged":      {func(w *world) { copyIn(w).Data = rulesetData("a", broken) }, []string{"update if 2"}},
		"its copy loses its label": {func(w *world) { copyIn(w).Labels = nil }, []string{"update if 2"}},
		"and its annotations":      {func(w *world) { copyIn(w).Labels, copyIn(w).Annotations = nil, nil }, []string{"update if 2"}},
		"another's has such a name": {func(w *world) {
			w.put(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "b-last-good-0123456789"}})
		}, nil},
		"broken, its copy is cut": {func(w *world) { delete(w.write("a: !").configMaps, copyIn(w).Name) }, []string{"create"}},
	} {
		w := newWorld().write("a: x")
		w.readOnly = true
		test.change(w)
		assert.Equal(t, test.want, writesOf(t, w.replica.next(w.list())), name)
	}
}

func copyIn(w *world) *corev1.ConfigMap {
	return w.configMaps[lastGoodName("a", w.configMaps["a"].UID)]
}

func TestABackupOfABrokenRulesetIsRestoredInEitherOrder(t *testing.T) {
	backup := newWorld().write("a: x", "a: !")
	source, lastGood := backup.configMaps["a"], copyIn(backup)
	source.UID, source.ResourceVersion = "new", "1"
	lastGood.UID, lastGood.OwnerReferences, lastGood.CreationTimestamp = "new too", nil, metav1.Now()

	for _, order := range [][]*corev1.ConfigMap{{source, lastGood}, {lastGood, source}} {
		state := new(ruleState).after(change{order[0].Name: order[0]})
		assert.Empty(t, writesOf(t, state))
		state = state.after(change{order[1].Name: order[1]})
		require.Equal(t, "a: x !", summary(state))
		assert.Equal(t, []string{"create"}, writesOf(t, state), "the old copy stays until the new one is stored")

		own := state.find("a").newLastGood()
		state = state.after(change{own.Name: own})
		assert.Equal(t, []string{"delete if " + lastGood.ResourceVersion}, writesOf(t, state))
		assert.Equal(t, "a: x !", summary(new(ruleState).after(change{"a": source, own.Name: own})))
	}

	lastGood.CreationTimestamp = metav1.NewTime(time.Now().Add(-restoreWindow - time.Minute))
	assert.Len(t, writesOf(t, new(ruleState).after(change{lastGood.Name: lastGood})), 1, "a copy does not wait for ever")
}

func TestAVersion1CopyOfAConfigMapWithNoKeysStandsForNoRules(t *testing.T) {
	w := newWorld().write("a: x")
	w.configMaps["a"].Data, copyIn(w).Data = nil, nil
	assert.Equal(t, "a: !", summary(w.restarted()))
	assert.False(t, w.restarted().isAllInvalid())
}
