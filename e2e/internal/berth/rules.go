package berth

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/berth-k8s/berth/e2e/internal/controlplane"
	"github.com/berth-k8s/berth/e2e/internal/process"
)

const probeNamespace = "berth-probe"

// Enabled returns the labels that make a namespace take part.
func Enabled() map[string]string { return map[string]string{"berth.dev/enabled": "true"} }

// RulesConfigMap returns a ruleset ConfigMap with the one key rules.yaml.
func RulesConfigMap(name, rules string) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: Namespace, Labels: map[string]string{"berth.dev/ruleset": "true"}},
		Data:       map[string]string{"rules.yaml": rules},
	}
}

// WriteRules creates or replaces a ruleset ConfigMap, and does not wait for Berth to read it.
func WriteRules(ctx context.Context, cluster *controlplane.Cluster, name, rules string) error {
	configMaps, configMap := cluster.Client.CoreV1().ConfigMaps(Namespace), RulesConfigMap(name, rules)
	_, err := configMaps.Create(ctx, configMap, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		_, err = configMaps.Update(ctx, configMap, metav1.UpdateOptions{})
	}
	return err
}

// SetRules is WriteRules, then Sync.
func SetRules(ctx context.Context, cluster *controlplane.Cluster, name, rules string) error {
	if err := WriteRules(ctx, cluster, name, rules); err != nil {
		return err
	}
	return Sync(ctx, cluster)
}

// Sync waits until the registered Berth has read every ruleset written so far. A watch delivers changes
// in order, so it writes one more rule, and waits for that to reach a dry-run pod in the namespace berth-probe.
func Sync(ctx context.Context, cluster *controlplane.Cluster) error {
	if err := cluster.CreateNamespace(ctx, probeNamespace, Enabled()); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	name := "probe-" + strings.ToLower(rand.Text())
	err := WriteRules(ctx, cluster, name, fmt.Sprintf(`
apiVersion: berth.dev/v1
kind: Ruleset
rules:
  - name: %[1]s
    match: {namespaces: %[2]s, application: %[1]s}
    tolerations: [{key: %[1]s, operator: Exists}]
`, name, probeNamespace))
	if err != nil {
		return err
	}
	err = process.Eventually(ctx, func(ctx context.Context) error {
		pod, err := cluster.Client.CoreV1().Pods(probeNamespace).Create(ctx, controlplane.NewPod(name, map[string]string{"app": name}), dryRun)
		if err == nil && !strings.Contains(pod.Annotations["berth.dev/applied"], name) {
			return errors.New("a new rule has not come into force")
		}
		return err
	})
	return errors.Join(err, cluster.Client.CoreV1().ConfigMaps(Namespace).Delete(ctx, name, metav1.DeleteOptions{}))
}

// SyncNodes waits until the registered Berth knows a node, and so all that were added before it.
// Until then, it warns that a dry-run pod which selects the node has none.
func SyncNodes(ctx context.Context, cluster *controlplane.Cluster, last string) error {
	pod := controlplane.NewPod("node-probe", nil)
	pod.Annotations = map[string]string{"berth.dev/node-selector": corev1.LabelHostname + "=" + last}
	pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	return process.Eventually(ctx, func(ctx context.Context) error {
		result := cluster.Client.CoreV1().RESTClient().Post().Namespace(probeNamespace).Resource("pods").
			Param("dryRun", metav1.DryRunAll).WarningHandlerWithContext(rest.NoWarnings{}).Body(pod).Do(ctx)
		if warnings := result.Warnings(); len(warnings) > 0 {
			return errors.New(warnings[0].Text)
		}
		return result.Error()
	})
}
