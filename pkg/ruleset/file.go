package ruleset

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/berth-k8s/berth/pkg/text/document"
	"github.com/berth-k8s/berth/pkg/text/suggest"
)

var rulesetPattern = regexp.MustCompile(`kind"?: *["']?` + Kind + `\b`)

// Manifest is a ConfigMap in a file, or all the bare rulesets there.
type Manifest struct {
	ConfigMap
	Bare      bool
	Namespace string
	Position  Position
}

// ParseFile reads bare rulesets and ConfigMap manifests, also inside Lists, and
// passes over other objects. The result is in the order in which a cluster
// ranks rulesets: by ConfigMap name, key and position, bare ones first.
//
// Positions point into the file. Within a ConfigMap value that is not a literal
// block ("|") they count from the value's start, and name "FILE[NAME/KEY]".
func ParseFile(name string, data []byte) ([]Manifest, error) { return parseFile(name, data, false) }

// ParseFileInFolder is ParseFile for a file that may hold other objects alone.
func ParseFileInFolder(name string, data []byte) ([]Manifest, error) {
	return parseFile(name, data, true)
}

func parseFile(name string, data []byte, inFolder bool) ([]Manifest, error) {
	f := fileParser{file: origin{source: name}, bare: &Content{}}
	f.limitValues(maxFileValues)
	if !f.fits(f.file.start(), len(data), maxFileSize) {
		return nil, f.err()
	}
	for _, doc := range f.documents(f.file, data) {
		f.document(doc)
	}
	slices.SortStableFunc(f.manifests, func(a, b Manifest) int { return ByName(a.ConfigMap, b.ConfigMap) })
	if len(f.bare.Rulesets) > 0 {
		f.manifests = slices.Insert(f.manifests, 0, Manifest{ConfigMap: ConfigMap{Current: f.bare}, Bare: true})
	}
	slices.SortStableFunc(f.entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.configMap.Name, b.configMap.Name), cmp.Compare(a.key, b.key))
	})
	for i, e := range f.entries {
		if i == 0 || e.configMap != f.entries[i-1].configMap {
			f.limitValues(maxConfigMapValues)
		}
		f.stream(e.origin, e.data, e.configMap.Current)
	}
	taken := names{}
	for _, m := range f.manifests {
		taken.claimAll(m.Current, &f.report)
	}
	if f.count == 0 && len(f.manifests) == 0 && (!inFolder || !f.sawObject) {
		f.add(f.file.start(), "", noRuleset)
	}
	if err := f.err(); err != nil {
		return nil, err
	}
	return f.manifests, nil
}

// ConfigMapsOf returns manifests as linking takes them.
func ConfigMapsOf(manifests []Manifest) []ConfigMap {
	configMaps := make([]ConfigMap, len(manifests))
	for i := range manifests {
		configMaps[i] = manifests[i].ConfigMap
	}
	return configMaps
}

// CheckDistinct refuses two manifests of one ConfigMap: applied in turn, the
// second would wipe out the rules of the first.
func CheckDistinct(manifests []Manifest) error {
	var r report
	first := map[string]Position{}
	for _, m := range manifests {
		if at, seen := first[m.Name]; seen && m.Name != "" {
			r.add(m.Position, "metadata.name", fmt.Sprintf("%s is already the name of the ConfigMap at %s, which this one would replace; rename one of them", document.Quote(m.Name), at))
		} else {
			first[m.Name] = m.Position
		}
	}
	return r.err()
}

// isOtherKind reports whether an object is plainly not meant as a ruleset.
func isOtherKind(object *yaml.Node, kind string) bool {
	_, misspelt := suggest.Closest(kind, []string{Kind})
	ours := strings.HasPrefix(document.Text(object, "apiVersion"), "berth.dev")
	return kind != "" && !ours && (!misspelt || document.Get(object, "metadata") != nil)
}

type fileParser struct {
	parser
	file      origin
	entries   []entry
	manifests []Manifest
	bare      *Content
	sawObject bool
	// lines is the current document's text, and firstLine the number of lines[0].
	lines     [][]byte
	firstLine int
}

// entry is one key of a ruleset ConfigMap.
type entry struct {
	configMap ConfigMap
	key       string
	origin    origin
	data      []byte
}

func (f *fileParser) document(doc document.Document) {
	f.lines, f.firstLine = bytes.Split(doc.Text, []byte("\n")), doc.Line
	for o := range document.Objects(doc.Root) {
		f.sawObject = true
		_, likeConfigMap := suggest.Closest(o.Kind, []string{"ConfigMap"})
		switch object, kind := o.Node, o.Kind; {
		case kind == "ConfigMap":
			f.configMap(object)
		case likeConfigMap && o.APIVersion == "v1":
			f.add(f.file.at(object), "kind", fmt.Sprintf(`%s is unknown; did you mean "ConfigMap"?`, document.Quote(kind)))
		case !isOtherKind(object, kind):
			f.ruleset(f.file, object, f.bare)
		}
	}
}

func (f *fileParser) configMap(object *yaml.Node) {
	labels := document.Get(object, "metadata", "labels")
	if document.Text(labels, ConfigMapLabel) != "true" {
		f.checkUnlabelled(object, labels)
		return
	}
	errorsBefore := f.count
	f.checkManifestFields(object)
	name, size, seen := document.Text(object, "metadata", "name"), 0, map[string]bool{}
	cm := ConfigMap{Name: name, Current: &Content{configMap: name}}
	f.manifests = append(f.manifests, Manifest{ConfigMap: cm, Namespace: document.Text(object, "metadata", "namespace"), Position: f.file.at(object)})
	for _, field := range []string{"data", "binaryData"} {
		at := (*path)(nil).field(field)
		values := document.Get(object, field)
		if !document.IsNull(values) && values.Kind != yaml.MappingNode {
			f.add(f.file.at(values), field, `must map keys to rulesets; start with a line such as "rules.yaml: |"`)
		}
		for key, value := range document.Fields(values) {
			data, problem := entryData(value, field == "binaryData")
			if seen[key.Value] {
				problem = "is given twice; rename one of them"
			}
			seen[key.Value] = true
			if problem != "" {
				f.add(f.file.at(key), at.key(key.Value).String(), problem)
				continue
			}
			if size += len(data); !f.fits(f.file.at(object), size, maxConfigMapSize) {
				return
			}
			from, inFile := f.blockOrigin(value)
			if !inFile || field == "binaryData" {
				from = origin{source: fmt.Sprintf("%s[%s/%s]", f.file.source, quoteIfOdd(name), quoteIfOdd(key.Value))}
			}
			f.entries = append(f.entries, entry{configMap: cm, key: key.Value, origin: from, data: data})
		}
	}
	if len(seen) == 0 && f.count == errorsBefore {
		f.add(f.file.at(object), "data", noKeys)
	}
}

func entryData(value *yaml.Node, binary bool) (data []byte, problem string) {
	if value.Kind != yaml.ScalarNode {
		return nil, `must be text; put "|" after the colon`
	}
	if !binary {
		return []byte(value.Value), ""
	}
	data, err := base64.StdEncoding.DecodeString(value.Value)
	if err != nil {
		return nil, "is not base64; move plain text under data"
	}
	return data, ""
}

// checkManifestFields catches a misspelt or repeated "data", which would
// otherwise read as a ConfigMap with fewer rules.
func (f *fileParser) checkManifestFields(object *yaml.Node) {
	known := []string{"apiVersion", "kind", "metadata", "data", "binaryData", "immutable"}
	seen := map[string]bool{}
	for key := range document.Fields(object) {
		if !slices.Contains(known, key.Value) {
			f.add(f.file.at(key), quoteIfOdd(key.Value), "unknown field; "+choose(key.Value, known))
		} else if seen[key.Value] {
			f.add(f.file.at(key), key.Value, `is given twice; keep one, or put "---" between two objects`)
		}
		seen[key.Value] = true
	}
}

// checkUnlabelled refuses a ConfigMap that holds a ruleset which a cluster
// would ignore, unless its labels say that this is meant.
func (f *fileParser) checkUnlabelled(object, labels *yaml.Node) {
	if document.Text(labels, ConfigMapLabel) == "false" || document.Get(labels, LastGoodLabel) != nil {
		return
	}
	for _, value := range document.Fields(document.Get(object, "data")) {
		if strings.Contains(value.Value, APIVersion) && rulesetPattern.MatchString(value.Value) {
			f.add(f.file.at(object), "metadata.labels",
				fmt.Sprintf(`Berth would ignore this ConfigMap's rules; add the label %s: "true"`, ConfigMapLabel))
			return
		}
	}
}

// blockOrigin locates the text of a literal block in the file: it starts on
// the next line, and each line has lost the same indentation.
func (f *fileParser) blockOrigin(value *yaml.Node) (origin, bool) {
	if value.Style&yaml.LiteralStyle == 0 {
		return origin{}, false
	}
	index := value.Line - f.firstLine + 1
	for line := range strings.SplitSeq(value.Value, "\n") {
		if line != "" && index < len(f.lines) {
			indent, matches := bytes.CutSuffix(f.lines[index], []byte(line))
			return origin{source: f.file.source, lines: value.Line, columns: len(indent)}, matches
		}
		index++
	}
	return origin{}, false
}
