package ruleset

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/text/document"
)

const (
	maxFileSize = 8 << 20
	// maxConfigMapSize is the API server's limit.
	maxConfigMapSize = corev1.MaxSecretSize

	// These are about as many values as the densest useful rules have at those sizes.
	maxFileValues      = 1_500_000
	maxConfigMapValues = 250_000

	noKeys    = `is empty; to remove its rules, delete the ConfigMap, or give it a ruleset with "rules: []"`
	noRuleset = `holds no ruleset; one without rules is "apiVersion: berth.dev/v1", "kind: Ruleset" and "rules: []"`
)

// Parse reads a YAML or JSON stream of one or more rulesets. Positions name
// source.
func Parse(source string, data []byte) ([]Ruleset, error) {
	var p parser
	p.limitValues(maxFileValues)
	content := &Content{}
	if from := (origin{source: source}); p.fits(from.start(), len(data), maxFileSize) {
		p.stream(from, data, content)
	}
	p.finish(content)
	return content.Rulesets, content.Err
}

// ParseConfigMap reads every key of a ConfigMap, in key order. Positions name
// "NAME/KEY". One without keys is invalid, so that a slip cannot empty it.
func ParseConfigMap(cm *corev1.ConfigMap) *Content {
	// kubectl puts a file that is not UTF-8 in binaryData.
	values := make(map[string][]byte, len(cm.Data)+len(cm.BinaryData))
	maps.Copy(values, cm.BinaryData)
	for key, value := range cm.Data {
		values[key] = []byte(value)
	}
	var p parser
	p.limitValues(maxConfigMapValues)
	content, size := &Content{configMap: cm.Name, Data: cm.Data, BinaryData: cm.BinaryData}, 0
	if len(values) == 0 {
		p.add(origin{source: quoteIfOdd(cm.Name)}.start(), "data", noKeys)
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		from := origin{source: quoteIfOdd(cm.Name) + "/" + quoteIfOdd(key)}
		if size += len(values[key]); !p.fits(from.start(), size, maxConfigMapSize) {
			break
		}
		p.stream(from, values[key], content)
	}
	p.finish(content)
	return content
}

// origin says where a stream's text lies in its source.
type origin struct {
	source string
	// lines and columns are how many come before the text.
	lines, columns int
}

func (o origin) position(line, column int) Position {
	return Position{Source: o.source, Line: o.lines + line, Column: o.columns + column}
}

func (o origin) start() Position { return o.position(1, 1) }

func (o origin) at(n *yaml.Node) Position { return o.position(n.Line, n.Column) }

// parser gathers the errors of one or more streams.
type parser struct {
	report
	reader   document.Reader
	maxItems int
}

func (p *parser) limitValues(limit int) {
	p.reader.LimitValues(limit)
	// In a list, two bytes can stand for a whole rule.
	p.maxItems = limit / 5
}

func (p *parser) fits(at Position, size, limit int) bool {
	if size > limit {
		p.add(at, "", fmt.Sprintf("is over the limit of %d MiB; split the rules among several ConfigMaps", limit>>20))
	}
	return size <= limit
}

func (p *parser) documents(from origin, data []byte) []document.Document {
	docs, errs := p.reader.Read(data)
	for _, err := range errs {
		p.add(from.position(err.Line, err.Column), "", err.Detail)
	}
	return docs
}

func (p *parser) stream(from origin, data []byte, into *Content) {
	errorsBefore, rulesetsBefore := p.count, len(into.Rulesets)
	for _, doc := range p.documents(from, data) {
		if doc.Root != nil {
			p.ruleset(from, doc.Root, into)
		}
	}
	if p.count == errorsBefore && len(into.Rulesets) == rulesetsBefore {
		p.add(from.start(), "", noRuleset)
	}
}

func (p *parser) ruleset(from origin, root *yaml.Node, into *Content) {
	if p.gaveUp() {
		return
	}
	var rs Ruleset
	d := decoder{report: &p.report, origin: from, maxItems: p.maxItems, unread: map[string]bool{}, zeros: map[string]bool{}}
	if kind := document.Text(root, "kind"); isOtherKind(root, kind) {
		d.fail(document.Get(root, "kind"), (*path)(nil).field("kind"), "must be %q, not %s", Kind, document.Quote(kind))
		return
	}
	d.value(root, reflect.ValueOf(&rs).Elem(), nil)
	v := validator{decoder: d, root: root}
	v.ruleset(&rs)
	into.add(rs)
	into.poolUses = append(into.poolUses, v.poolUses...)
	into.start = cmp.Or(into.start, from.at(root))
}

// finish leaves a content either its rulesets or its errors.
func (p *parser) finish(c *Content) {
	names{}.claimAll(c, &p.report)
	if c.Err = p.err(); c.Err != nil {
		c.Rulesets, c.definitions, c.poolUses = nil, nil, nil
	}
}
