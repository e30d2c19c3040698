package install_test

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/controlplane"
)

const (
	podInterval = 40 * time.Millisecond
	podWriters  = 3
	// maxTicks ends a loop that a test forgot.
	maxTicks = 10_000
)

// traffic creates pods, and never retries one. The API server keeps its
// connections open and would hide a bad certificate, so traffic also makes
// handshakes of its own, trusting just what the API server is told to.
type traffic struct {
	t    *testing.T
	run  string
	stop func()

	mu         sync.Mutex
	revisions  []int // of the admitted pods, 0 for one that no single revision explains
	refused    []error
	handshakes []*x509.Certificate
	distrusted []error
}

func (d *deployment) startTraffic() *traffic {
	load := &traffic{t: d.t, run: rand.Text()}
	ctx, cancel := context.WithCancel(context.Background())
	var loops sync.WaitGroup
	repeat := func(interval time.Duration, step func()) {
		loops.Go(func() {
			for range maxTicks {
				select {
				case <-ctx.Done():
					return
				case <-time.After(interval):
					step()
				}
			}
		})
	}
	for range podWriters {
		repeat(podWriters*podInterval, load.createPod)
	}
	repeat(100*time.Millisecond, func() { load.shakeHands(d.service.address) })
	load.stop = func() { cancel(); loops.Wait() }
	d.t.Cleanup(load.stop)
	load.flow()
	return load
}

func (l *traffic) createPod() {
	pod := controlplane.NewPod("load-"+strings.ToLower(rand.Text()), map[string]string{"app": "load", "run": l.run})
	pod, err := cluster.Client.CoreV1().Pods(tenant).Create(context.Background(), pod, metav1.CreateOptions{})
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.refused = append(l.refused, err)
		return
	}
	l.revisions = append(l.revisions, revisionOf(pod))
}

func (l *traffic) shakeHands(address string) {
	leaf, err := handshake(context.Background(), address)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.distrusted = append(l.distrusted, err)
		return
	}
	l.handshakes = append(l.handshakes, leaf)
}

// flow waits for 20 more pods and 4 more handshakes, which visit both replicas.
func (l *traffic) flow() {
	l.t.Helper()
	counts := func() (pods, handshakes int, failures error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		return len(l.revisions), len(l.handshakes), errors.Join(append(first(l.refused), first(l.distrusted)...)...)
	}
	pods, handshakes, _ := counts()
	eventually(l.t, func(context.Context) error {
		if p, h, failures := counts(); p < pods+20 || h < handshakes+4 {
			return errors.Join(errors.New("the traffic has stalled"), failures)
		}
		return nil
	})
}

func first(errs []error) []error { return slices.Clone(errs[:min(len(errs), 3)]) }

// waitForRevision waits until ten pods in a row got that revision.
func (l *traffic) waitForRevision(want int) {
	l.t.Helper()
	eventually(l.t, func(context.Context) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		if last := l.revisions[len(l.revisions)-10:]; slices.Min(last) != want || slices.Max(last) != want {
			return fmt.Errorf("the last pods got revisions %v, want %d", last, want)
		}
		return nil
	})
}

// requireNoLoss ends the traffic, and wants none of it refused or misplaced.
func (l *traffic) requireNoLoss() {
	l.t.Helper()
	l.requireNoneMisplaced()
	assert.Empty(l.t, first(l.refused), "%d pods were refused", len(l.refused))
	assert.Empty(l.t, first(l.distrusted), "%d handshakes failed", len(l.distrusted))
}

// requireNoneMisplaced ends the traffic, and checks where the scheduler bound it.
func (l *traffic) requireNoneMisplaced() {
	l.t.Helper()
	l.flow()
	l.stop()
	require.NotContains(l.t, l.revisions, 0, "a pod got no rules, or a mixture")

	// The answer to a pod's creation can be lost with the API server.
	stored, err := cluster.Client.CoreV1().Pods(tenant).List(l.t.Context(), metav1.ListOptions{LabelSelector: "run=" + l.run})
	require.NoError(l.t, err)
	require.GreaterOrEqual(l.t, len(stored.Items), len(l.revisions))
	pods, err := cluster.WaitBound(l.t.Context(), tenant, "run="+l.run, len(stored.Items))
	require.NoError(l.t, err)
	var misplaced []string
	for _, pod := range pods {
		if revision := revisionOf(&pod); revision == 0 || !strings.HasPrefix(pod.Spec.NodeName, poolOf(revision)) {
			misplaced = append(misplaced, pod.Name+" on "+pod.Spec.NodeName)
		}
	}
	l.t.Logf("%d pods bound, %d misplaced, %d refused; %d handshakes, %d failed",
		len(pods), len(misplaced), len(l.refused), len(l.handshakes), len(l.distrusted))
	assert.Empty(l.t, misplaced)
}

// revisionOf returns the revision of both rules, or 0.
func revisionOf(pod *corev1.Pod) int {
	values := map[string]string{}
	for _, toleration := range pod.Spec.Tolerations {
		values[toleration.Key] += toleration.Value
	}
	revision, err := strconv.Atoi(values["select"])
	if err != nil || values["tolerate"] != values["select"] {
		return 0
	}
	return revision
}

// probe admits a pod as a dry run.
func probe(ctx context.Context, namespace string) (*corev1.Pod, error) {
	pod := controlplane.NewPod("probe", map[string]string{"app": "load"})
	return cluster.Client.CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

func waitUntilPlacing(t *testing.T) {
	t.Helper()
	eventually(t, func(ctx context.Context) error {
		pod, err := probe(ctx, tenant)
		if err == nil && revisionOf(pod) == 0 {
			return errors.New("a pod was admitted unplaced")
		}
		return err
	})
}

// handshake returns the leaf at address, if the registered bundle verifies it.
func handshake(ctx context.Context, address string) (*x509.Certificate, error) {
	conn, err := dialTLS(ctx, address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0], nil
}

func dialTLS(ctx context.Context, address string) (*tls.Conn, error) {
	config, err := getRegistration(ctx)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(config.Webhooks[0].ClientConfig.CABundle)
	return tls.Dial("tcp", address, &tls.Config{ServerName: dnsName, RootCAs: roots})
}

// waitForLeaves waits until every replica serves a trusted leaf that passes check.
func (d *deployment) waitForLeaves(check func(*x509.Certificate) error) {
	d.t.Helper()
	for _, r := range d.replicas {
		eventually(d.t, func(ctx context.Context) error {
			leaf, err := handshake(ctx, r.address)
			if err != nil {
				return err
			}
			return check(leaf)
		})
	}
}
