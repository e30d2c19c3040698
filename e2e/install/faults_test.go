package install_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/tools"
)

const (
	valuesConfigMap = name + "-values"
	rulesetHeader   = "apiVersion: berth.dev/v1\nkind: Ruleset"
)

func TestUpgradeAndRollbackLoseNothing(t *testing.T) {
	for _, helm := range []tools.Tool{tools.Helm4, tools.Helm3} {
		t.Run(helm.Name, func(t *testing.T) {
			r := install(t, helm)
			d := run(t)
			load := d.startTraffic()
			r.upgradeAndRollBack(d, load)

			output, err := r.tryHelm("upgrade", name, chartDir, "--reuse-values", "--set-json", `rules=[{"name":"typo","match":{},"nodeSelectr":{}}]`)
			require.Error(t, err, "invalid rules must fail the upgrade")
			assert.Contains(t, output, "nodeSelectr")
			load.requireNoLoss()
		})
	}
}

func TestRollingRestartLosesNothing(t *testing.T) {
	const delay = 4 * time.Second
	install(t, tools.Helm4, "--set", fmt.Sprint("shutdownDelaySeconds=", delay.Seconds()))
	d := run(t)
	load := d.startTraffic()
	d.roll()

	// One more replica goes step by step, with a request that it has begun to read.
	r := d.replicas[0]
	review := readFile(t, "../../testdata/reviews/bare-pod.json")
	inFlight, err := dialTLS(t.Context(), r.address)
	require.NoError(t, err)
	defer inFlight.Close()
	responses := bufio.NewReader(inFlight)
	send := func(text string) (status int) {
		_, err := io.WriteString(inFlight, text)
		require.NoError(t, err)
		response, err := http.ReadResponse(responses, nil)
		require.NoError(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	require.Equal(t, http.StatusContinue, send(fmt.Sprintf(
		"POST /mutate HTTP/1.1\r\nHost: berth\r\nContent-Type: application/json\r\nContent-Length: %d\r\nExpect: 100-continue\r\n\r\n", len(review))))

	delayOver := time.After(delay + time.Second)
	require.NoError(t, r.Signal(syscall.SIGTERM))
	eventually(t, func(ctx context.Context) error {
		if _, err := r.Get(ctx, "/readyz"); err == nil {
			return errors.New("still ready")
		}
		return nil
	})
	_, err = handshake(t.Context(), r.address)
	require.NoError(t, err, "an unready replica must go on listening")
	<-delayOver
	assert.Equal(t, http.StatusOK, send(review), "a request in flight outlasts the delay")

	<-r.Done()
	require.NoError(t, r.Stop())
	d.replicas = d.replicas[1:]
	load.requireNoLoss()
}

func TestEachPodGetsOneRevisionOfTheRulesThrough100Edits(t *testing.T) {
	install(t, tools.Helm4)
	load := run(t).startTraffic()
	const last = 101
	for revision := 2; revision <= last; revision++ {
		require.NoError(t, berth.WriteRules(t.Context(), cluster, valuesConfigMap, rulesetHeader+rules(revision)))
		time.Sleep(2 * podInterval)
	}
	load.waitForRevision(last)
	load.requireNoLoss()
	seen := slices.Compact(slices.Sorted(slices.Values(load.revisions)))
	assert.Greater(t, len(seen), 10, "too few pods were made during the edits to prove anything")
}

func TestLastGoodRulesOutliveABrokenConfigMapAndEveryReplica(t *testing.T) {
	install(t, tools.Helm4)
	d := run(t)
	load := d.startTraffic()

	broken := rulesetHeader + strings.Replace(rules(2), "nodeSelector", "nodeSelectr", 1)
	write := func(ctx context.Context) error { return berth.WriteRules(ctx, cluster, valuesConfigMap, broken) }
	require.ErrorContains(t, write(t.Context()), "nodeSelectr")
	require.NoError(t, cluster.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Delete(t.Context(), name, metav1.DeleteOptions{}))
	eventually(t, write)
	d.waitForMetric(`berth_ruleset_valid{configmap="berth-values"} 0`)

	d.roll()
	load.requireNoLoss()
	assert.Equal(t, 1, slices.Max(load.revisions))

	d.kill()
	d.scaleUp()
	d.waitForMetric(`berth_ruleset_valid{configmap="berth-values"} 0`)
	load = d.startTraffic()
	load.requireNoLoss()
	assert.Equal(t, 1, slices.Max(load.revisions))
}

func TestCrashesMisplaceNothingAndHealAlone(t *testing.T) {
	install(t, tools.Helm4)
	d := run(t)

	load := d.startTraffic()
	d.replicas[0].Kill()
	d.replicas = d.replicas[1:]
	load.flow()
	d.scaleUp()
	require.NoError(t, cluster.RestartAPIServer(t.Context()))
	load.requireNoneMisplaced()

	// The same processes follow the rules and the bundle again.
	blankBundles(t)
	waitUntilPlacing(t)
	require.NoError(t, berth.WriteRules(t.Context(), cluster, valuesConfigMap, rulesetHeader+rules(2)))
	load = d.startTraffic()
	load.waitForRevision(2)
	load.requireNoneMisplaced()
	load = d.startTraffic()
	load.requireNoLoss()
}

func (d *deployment) waitForMetric(sample string) {
	d.t.Helper()
	for _, r := range d.replicas {
		eventually(d.t, func(ctx context.Context) error {
			metrics, err := r.Get(ctx, "/metrics")
			if err == nil && !strings.Contains(metrics, "\n"+sample+"\n") {
				return fmt.Errorf("no sample %s", sample)
			}
			return err
		})
	}
}
