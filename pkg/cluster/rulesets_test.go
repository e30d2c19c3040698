package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// Tests write a ConfigMap's content as its rules' names, or as one of these.
const broken, deleted = "!", "-"

func rulesetData(configMap, names string) map[string]string {
	text := "apiVersion: berth.dev/v1\nkind: Ruleset\nrules: ["
	for _, name := range strings.Fields(names) {
		// "x" differs from one ConfigMap to the next, and "x=1" equals any other "x=1".
		name, value, _ := strings.Cut(name, "=")
		text += "{name: " + name + ", match: {}, nodeSelector: {a: '" + cmp.Or(value, configMap) + "'}},"
	}
	return map[string]string{"rules.yaml": text + "]"}
}

// world is Berth's namespace, and one replica that follows it.
type world struct {
	configMaps map[string]*corev1.ConfigMap
	version    int
	replica    *ruleState
	// readOnly keeps the replica from storing copies.
	readOnly bool
}

func newWorld() *world {
	return &world{configMaps: map[string]*corev1.ConfigMap{}, replica: &ruleState{}}
}

func (w *world) draft(name, names string) *corev1.ConfigMap {
	cm := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(strconv.Itoa(w.version)), Labels: map[string]string{ruleset.ConfigMapLabel: "true"}},
		Data:       rulesetData(name, names),
	}
	if old := w.configMaps[name]; old != nil {
		cm.UID = old.UID
	}
	return cm
}

func (w *world) put(cm *corev1.ConfigMap) {
	w.version++
	cm.ResourceVersion = strconv.Itoa(w.version)
	w.configMaps[cm.Name] = cm
}

func (w *world) list() map[string]*corev1.ConfigMap { return maps.Clone(w.configMaps) }

// write takes "NAME: CONTENT".
func (w *world) write(writes ...string) *world {
	for _, write := range writes {
		if name, names, _ := strings.Cut(write, ": "); names == deleted {
			delete(w.configMaps, name)
		} else {
			w.put(w.draft(name, names))
		}
		w.replica = w.replica.next(w.list())
		for _, e := range w.replica.entries {
			if e.InForce != nil && !w.readOnly {
				w.put(e.newLastGood())
			}
		}
		for name, o := range w.replica.orphans {
			if o.isDue() && !w.readOnly {
				delete(w.configMaps, name)
			}
		}
	}
	return w
}

func (w *world) restarted() *ruleState { return new(ruleState).next(w.list()) }

// summary gives each ConfigMap's rules in force, and "!" if they are not its present ones.
func summary(s *ruleState) string {
	var parts []string
	for _, e := range s.entries {
		part := e.configMap.Name + ":"
		for _, rs := range (ruleset.Set{e.Member}).Rulesets() {
			for _, rule := range rs.Rules {
				part += " " + rule.Name
			}
		}
		if e.Err != nil {
			part += " !"
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "; ")
}

func TestWhatIsInForce(t *testing.T) {
	for name, test := range map[string]struct {
		writes []string
		want   string
	}{
		"an edit replaces":                         {[]string{"a: x", "a: y"}, "a: y"},
		"broken keeps the last good":               {[]string{"a: x", "a: y", "a: !", "b: z"}, "a: y !; b: z"},
		"broken from the start gives nothing":      {[]string{"a: !", "b: z"}, "a: !; b: z"},
		"a repair takes hold":                      {[]string{"a: x", "a: !", "a: y"}, "a: y"},
		"made again, it starts afresh":             {[]string{"a: x", "a: -", "a: !"}, "a: !"},
		"the holder beats an earlier name":         {[]string{"b: x", "a: x y"}, "a: !; b: x"},
		"the holder may edit during a clash":       {[]string{"b: x", "a: x", "b: x z"}, "a: !; b: x z"},
		"a broken holder still holds":              {[]string{"b: x", "b: !", "a: x"}, "a: !; b: x !"},
		"a loser keeps what it had":                {[]string{"a: y", "b: x", "a: x"}, "a: y !; b: x"},
		"a loser comes in when the holder goes":    {[]string{"b: x", "a: x", "b: -"}, "a: x"},
		"a loser comes in when the name is let go": {[]string{"b: x", "a: x", "b: z"}, "a: x; b: z"},
		"of two losers the first by name comes in": {[]string{"c: x", "b: x", "a: x", "c: -"}, "a: x; b: !"},
		"two can swap names beside a third clash":  {[]string{"a: x", "b: y", "c: x", "a: y", "b: x"}, "a: y; b: x; c: !"},
		"an equal copy may stand in two":           {[]string{"b: x=1", "a: x=1 y"}, "a: x y; b: x"},
		"a move loses nothing":                     {[]string{"b: x=1 z", "a: x=1", "b: z"}, "a: x; b: z"},
		"one of two copies cannot be edited":       {[]string{"a: x=1", "b: x=1", "a: x=2 y"}, "a: x !; b: x"},
		"both copies can be":                       {[]string{"a: x=1", "b: x=1", "a: x=2 y", "b: x=2"}, "a: x y; b: x"},
		"two can swap names":                       {[]string{"a: x", "b: y", "a: y", "b: x"}, "a: y; b: x"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld().write(test.writes...)
			assert.Equal(t, test.want, summary(w.replica))
			assert.Equal(t, test.want, summary(w.restarted()), "after a restart")

			w = newWorld()
			w.readOnly = true
			assert.Equal(t, test.want, summary(w.write(test.writes...).replica), "with no copy stored")
		})
	}
}

func TestWithNoHistoryTheFirstNameWins(t *testing.T) {
	w := newWorld()
	w.readOnly = true
	assert.Equal(t, "a: x; b: !", summary(w.write("b: x", "a: x").restarted()))
}

func TestProfilesAndAppSettingsClashToo(t *testing.T) {
	for _, body := range []string{"profiles: [{name: x, nodeSelector: {a: %s}}]", "appSettings: {nodeSelectorKeys: [%s]}"} {
		w := newWorld().write("c: x")
		for _, name := range []string{"a", "b"} {
			cm := w.draft(name, "")
			cm.Data["rules.yaml"] += "\n" + fmt.Sprintf(body, name)
			w.put(cm)
		}
		state := w.restarted()
		assert.NoError(t, state.find("a").Err)
		assert.ErrorContains(t, state.find("b").Err, "a/rules.yaml:4")
		assert.NoError(t, state.find("c").Err)
	}
}

func TestReplicasThatStoredDifferentWinnersAgree(t *testing.T) {
	w := newWorld().write("b: x", "a: x")
	other := new(ruleState).next(change{"a": w.configMaps["a"], "b": w.configMaps["b"]})
	w.put(other.find("a").newLastGood())
	for _, replica := range []*ruleState{w.replica, other, {}} {
		assert.Equal(t, "a: x; b: !", summary(replica.next(w.list())))
	}
}

func TestTheNewerOfMemoryAndCopyHolds(t *testing.T) {
	w := newWorld().write("a: x")
	lagging, oldCopy := w.replica, w.replica.find("a").newLastGood()
	w.write("a: y", "a: !")
	assert.Equal(t, "a: y !", summary(lagging.next(w.list())))
	w.put(oldCopy)
	assert.Equal(t, "a: y !", summary(w.replica.next(w.list())))
}

func TestOnlyChangedConfigMapsAreParsed(t *testing.T) {
	w := newWorld().write("a: x", "b: y")
	before := w.replica.contents()
	after := w.write("a: x", "b: z").replica.contents()
	assert.Same(t, before[0], after[0])
	assert.NotSame(t, before[1], after[1])
}

func TestCheckJudgesAWriteWithTheOthers(t *testing.T) {
	w := newWorld().write("b: x", "c: y", "c: !")
	for write, want := range map[string]string{
		"a: z": "", "b: x z": "", "c: y": "",
		"a: x": "already the name of the rule at b/rules.yaml:3",
		"b: y": "already the name of the rule at c/rules.yaml:3",
		"b: !": "b/rules.yaml:3",
	} {
		name, names, _ := strings.Cut(write, ": ")
		if _, err := w.replica.check(w.draft(name, names), nil); want == "" {
			assert.NoError(t, err, write)
		} else {
			assert.ErrorContains(t, err, want, write)
		}
	}
}

func TestARuleThatIsMovedAndEditedAtOnceIsDeniedWithTheWayBack(t *testing.T) {
	w := newWorld().write("b: x=1 y=1", "c: z=1")
	_, err := w.replica.check(w.draft("a", "x=2 z=1"), nil)
	require.ErrorContains(t, err, "a is not stored. If this same apply takes those names out of b, they are then in force nowhere: apply again")
	_, err = w.replica.check(w.draft("b", broken), nil)
	assert.NotContains(t, err.Error(), "apply again")

	_, err = w.write("b: y=1").replica.check(w.draft("a", "x=2 z=1"), nil)
	assert.NoError(t, err)
}

func TestCheckWarnsOfTheWrittenConfigMapAlone(t *testing.T) {
	w, nodes := newWorld().write("a: x", "b: y"), []kube.Node{{Labels: kube.Labels{{Key: "a", Value: "c"}}}}
	warnings := func(cm *corev1.ConfigMap) []string {
		warnings, err := w.replica.check(cm, nodes)
		require.NoError(t, err)
		return warnings
	}
	assert.Empty(t, warnings(w.draft("c", "z")))
	assert.Equal(t, []string{"a/rules.yaml:3:9: rules[0].nodeSelector: no node has a=a; its pods will wait until there is one"}, warnings(w.draft("a", "x")))
	assert.Equal(t, []string{"and 2 more warnings"}, warnings(w.draft("a", "a b c d e f g h i j k l m n o p q r"))[maxWarnings:])

	unlabelled := w.draft("a", "x")
	unlabelled.Labels = nil
	assert.Contains(t, warnings(unlabelled)[0], "the rules in a are no longer in force")
	unlabelled.Labels = map[string]string{ruleset.ConfigMapLabel: "false"}
	assert.Empty(t, warnings(unlabelled))
}

func TestAnyHistoryEndsValidStableAndTheSameAfterARestart(t *testing.T) {
	contents := []string{"x", "y", "z", "x y", "y z", "x z", "x=1", "x=1 y=1", "x=2 y=1", "", broken, deleted}
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld()
		for range rapid.IntRange(1, 12).Draw(t, "writes") {
			name, names := rapid.SampledFrom([]string{"a", "b", "c", "d"}).Draw(t, "name"), rapid.SampledFrom(contents).Draw(t, "content")
			before := w.replica
			_, refusal := before.check(w.draft(name, names), nil)
			state := w.write(name + ": " + names).replica

			require.ElementsMatch(t, meanings(state.contents()), meanings([]*ruleset.Content{{Rulesets: state.set.Rulesets()}}), "no rule is lost")
			policy, err := engine.Compile(state.set.Rulesets())
			require.NoError(t, err)
			require.Len(t, sets.New(policy.Rules()...), len(policy.Rules()), "each name counts once")
			require.Equal(t, summary(state), summary(state.next(w.list())))
			require.Equal(t, summary(state), summary(w.restarted()))
			if e := state.find(name); e != nil {
				require.Equal(t, refusal == nil, e.Err == nil, "the check foretells the outcome")
			}
			for _, e := range before.entries {
				if e.configMap.Name != name && e.Err == nil {
					require.NoError(t, state.find(e.configMap.Name).Err, "a write unseats no other ConfigMap")
				}
			}
		}
	})
}

// meanings lists each distinct rule.
func meanings(contents []*ruleset.Content) []string {
	all := sets.New[string]()
	for _, content := range contents {
		for _, rs := range content.Rulesets {
			for _, rule := range rs.Rules {
				all.Insert(rule.Name + "=" + rule.NodeSelector["a"])
			}
		}
	}
	return sets.List(all)
}

func TestChangesThatWaitedKeepTheirOrder(t *testing.T) {
	for want, writes := range map[string][]string{
		"a: y !; b: z": {"a: x", "a: y", "b: z", "a: !"},
		"a: !; b: x":   {"b: x", "a: x"},
		"a: !":         {"a: x", "a: -", "a: !"},
		"a: x; b: z":   {"b: x", "a: x", "b: z"},
	} {
		w, changes := newWorld(), []change{}
		w.readOnly = true
		for _, write := range writes {
			name := write[:1]
			changes = append(changes, change{name: w.write(write).configMaps[name]})
		}
		assert.Equal(t, want, summary(new(ruleState).after(changes...)), writes)
	}
}

// BenchmarkManyConfigMaps links ConfigMaps as they are created, copied and deleted.
func BenchmarkManyConfigMaps(b *testing.B) {
	for _, count := range []int{100, 1000, 10_000} {
		b.Run(strconv.Itoa(count), func(b *testing.B) {
			w := newWorld()
			var created, deleted []change
			for i := range count {
				cm := w.draft(fmt.Sprint("cm-", i), fmt.Sprint("rule-", i))
				w.put(cm)
				created, deleted = append(created, change{cm.Name: cm}), append(deleted, change{cm.Name: nil})
			}
			for b.Loop() {
				state := new(ruleState).after(created...)
				var copied []change
				for _, e := range state.entries {
					lastGood := e.newLastGood()
					copied = append(copied, change{lastGood.Name: lastGood})
				}
				policy, err := engine.Compile(state.set.Rulesets())
				require.NoError(b, err)
				require.Len(b, policy.Rules(), count)
				require.Len(b, state.after(copied...).after(deleted...).orphans, count)
			}
		})
	}
}
