package snapshotfile

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

// sample has five pods in shop, of which the odd ones have a label, and one elsewhere.
func sample(t testing.TB) string {
	var text strings.Builder
	w := NewWriter(&text)
	for i, namespace := range []string{"shop", "shop", "shop", "other", "shop", "shop"} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint("pod-", i), Labels: map[string]string{"odd": fmt.Sprint(i % 2)}}}
		require.NoError(t, w.Add(corev1.SchemeGroupVersion.WithKind("Pod"), pod))
	}
	require.NoError(t, w.Finish(Contents{Resources: []*Resource{
		{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, Name: "pods", Namespaced: true, Listed: []string{"shop"}},
	}}))
	return text.String()
}

func clientOf(t testing.TB, file *File) coreclient.CoreV1Interface {
	client, err := coreclient.NewForConfig(&rest.Config{
		Host: "snapshot.invalid", Transport: file, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeProtobuf},
	})
	require.NoError(t, err)
	return client
}

func TestAFileAsPeopleSaveIt(t *testing.T) {
	clean := sample(t)
	var packed, indented bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err := packer.Write([]byte(clean))
	require.NoError(t, err)
	require.NoError(t, packer.Close())
	require.NoError(t, json.Indent(&indented, []byte(clean), "", "\t"))
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	asYAML, err := yaml.JSONToYAML([]byte(clean))
	require.NoError(t, err)
	sorted, err := yaml.YAMLToJSON(asYAML)
	require.NoError(t, err)

	want, err := Read("f", strings.NewReader(clean))
	require.NoError(t, err)
	for name, text := range map[string]string{
		"gzip": packed.String(), "indented": "\n " + indented.String(), "UTF-16": wide, "YAML": string(asYAML), "sorted keys": string(sorted),
		"a mark and CRLF": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
	} {
		got, err := Read("f", strings.NewReader(text))
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
	_, err = Read("f", bytes.NewReader(packed.Bytes()[:packed.Len()/2]))
	assert.ErrorContains(t, err, "f: is cut short")
}

func TestABadFileIsRefusedWithItsCause(t *testing.T) {
	clean := sample(t)
	edit := func(from, to string) string { return strings.Replace(clean, from, to, 1) }
	for _, test := range []struct{ text, want string }{
		{"", "f: is not a snapshot"},
		{`{"apiVersion": "v1", "kind": "List", "items": []}`, "f: is not a snapshot"},
		{"apiVersion: berth.dev/v1\nkind: Ruleset\n", "f: is not a snapshot"},
		{clean[:len(clean)/2], "f: is cut short"},
		{clean[:strings.LastIndex(clean, "]")], "f: is cut short"},
		{clean + clean, "f: has more after the end of its List"},
		{edit(`"pod-1"`, "pod-1"), "f: invalid JSON at byte"},
		{edit(`"pod-1"`, `"pod-0"`), `f: item 2: Pod "shop/pod-0" is in the file twice`},
		{edit(`"odd":"0"`, `"odd":0`), "f: item 1: not a valid Pod: /metadata/labels/odd: has the wrong type"},
		{edit(`"kind":"Pod",`, ""), "f: item 1: has no apiVersion or no kind"},
		{edit("[\n", "[7,"), "f: item 1: has no apiVersion or no kind"},
		{edit("berth.dev/v1", "berth.dev/v2"), `reads snapshots of berth.dev/v1, not "berth.dev/v2"`},
		{edit("pod-1", strings.Repeat("x", maxItemSize)), "is over the limit of 8 MiB"},
		{edit(`"items":[`, `"items":`+strings.Repeat("[", 20_000)), "f: invalid JSON at byte"},
	} {
		_, err := Read("f", strings.NewReader(test.text))
		assert.ErrorContains(t, err, test.want)
	}
}

func TestAFileAnswersAsAnAPIServer(t *testing.T) {
	file, err := Read("f", strings.NewReader(sample(t)))
	require.NoError(t, err)
	client := clientOf(t, file)
	pages := func(options metav1.ListOptions) (text string) {
		for {
			page, err := client.Pods("shop").List(t.Context(), options)
			require.NoError(t, err)
			for _, pod := range page.Items {
				text += strings.TrimPrefix(pod.Name, "pod-")
			}
			if options.Continue = page.Continue; page.Continue == "" {
				return text
			}
			text += "|"
		}
	}
	assert.Equal(t, "01|24|5", pages(metav1.ListOptions{Limit: 2}))
	assert.Equal(t, "15", pages(metav1.ListOptions{LabelSelector: "odd=1"}))

	_, err = client.Pods("shop").Get(t.Context(), "pod-3", metav1.GetOptions{})
	assert.True(t, apierrors.IsNotFound(err), err)
	_, err = client.Pods("").List(t.Context(), metav1.ListOptions{})
	assert.True(t, apierrors.IsForbidden(err), err)
	_, err = client.Nodes().List(t.Context(), metav1.ListOptions{})
	assert.ErrorContains(t, err, "the snapshot has no nodes")
	assert.ErrorContains(t, client.Pods("shop").Delete(t.Context(), "pod-0", metav1.DeleteOptions{}), "a snapshot can only be read")
}

func FuzzRead(f *testing.F) {
	f.Add(sample(f))
	f.Add("kind: List\nitems: [{apiVersion: berth.dev/v1, kind: Snapshot, resources: [null]}]")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := Read("f", strings.NewReader(text))
		if err != nil {
			require.True(t, strings.HasPrefix(err.Error(), "f:"), err)
		} else if pods, err := clientOf(t, file).Pods("shop").List(t.Context(), metav1.ListOptions{}); err == nil {
			require.LessOrEqual(t, len(pods.Items), file.items)
		}
	})
}
