package ruleset

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	kubeyaml "sigs.k8s.io/yaml"
)

func loadSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile("../../docs/ruleset.schema.json")
	require.NoError(t, err)
	return schema
}

func asValue(t *testing.T, text []byte) any {
	t.Helper()
	var value any
	require.NoError(t, kubeyaml.Unmarshal(text, &value))
	return value
}

// plain follows references to the schema that says something.
func plain(schema *jsonschema.Schema) *jsonschema.Schema {
	switch {
	case schema.Ref != nil:
		return plain(schema.Ref)
	case len(schema.AllOf) > 0:
		return plain(schema.AllOf[0])
	case len(schema.AnyOf) > 0:
		return plain(schema.AnyOf[0])
	}
	if items, ok := schema.Items.(*jsonschema.Schema); ok {
		return plain(items)
	}
	return schema
}

// This also fails when a new k8s.io/api adds a scheduling field, which then
// needs validating.
func TestSchemaHasExactlyTheFieldsOfTheTypes(t *testing.T) {
	var compare func(of reflect.Type, schema *jsonschema.Schema)
	compare = func(of reflect.Type, schema *jsonschema.Schema) {
		s := shapes()[element(of)]
		if s == nil {
			return
		}
		schema = plain(schema)
		require.ElementsMatch(t, s.names, slices.Collect(maps.Keys(schema.Properties)), of.String())
		assert.Equal(t, false, schema.AdditionalProperties, of.String())
		for i, name := range s.names {
			// An exception is a match again, so the walk stops inside the first.
			if field := element(of).FieldByIndex(s.indexes[i]).Type; field != of {
				compare(field, schema.Properties[name])
			}
		}
	}
	compare(reflect.TypeFor[Ruleset](), loadSchema(t))
}

func TestSchemaOffersEveryChoice(t *testing.T) {
	rule := plain(loadSchema(t).Properties["rules"])
	assertChoices(t, Presets(), rule.Properties["topologyPolicy"])
	assertChoices(t, replaceable, rule.Properties["replace"])
	assertChoices(t, targets, rule.Properties["target"])
	assertChoices(t, kinds(), plain(rule.Properties["match"]).Properties["kinds"])
}

func assertChoices[T ~string](t *testing.T, want []T, schema *jsonschema.Schema) {
	t.Helper()
	var got []T
	for _, value := range plain(schema).Enum.Values {
		got = append(got, T(value.(string)))
	}
	assert.Equal(t, want, got)
}

// eachLeaf calls visit with every scalar in a value, and a way to change it.
func eachLeaf(value any, set func(any), visit func(leaf any, set func(any))) {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			eachLeaf(child, func(to any) { value[key] = to }, visit)
		}
	case []any:
		for i, child := range value {
			eachLeaf(child, func(to any) { value[i] = to }, visit)
		}
	default:
		visit(value, set)
		set(value)
	}
}

func TestSchemaAgreesWithTheParserOnEachValue(t *testing.T) {
	// What the schema leaves to the parser depends on a second field.
	const spansFields = `takes no value|needs a value|cannot compare|with tolerationSeconds|to tolerate every taint|namespaceLabel`
	schema, value := loadSchema(t), asValue(t, readComplete(t))
	require.NoError(t, schema.Validate(value))
	eachLeaf(value, nil, func(leaf any, set func(any)) {
		candidates := []any{0, 1, -1, 101, 1.5, "1"}
		if _, isText := leaf.(string); isText {
			candidates = []any{"x", "X_y", "a.b/c", "a b", "x-*", "-x", "In", "Exists", "NoExecute"}
		}
		for _, candidate := range candidates {
			set(candidate)
			data, err := json.Marshal(value)
			require.NoError(t, err)
			_, parseErr := Parse("rules.json", data)
			if schemaErr := schema.Validate(value); parseErr == nil {
				require.NoError(t, schemaErr)
			} else if schemaErr == nil {
				require.Regexp(t, spansFields, parseErr.Error())
			}
		}
	})
}
