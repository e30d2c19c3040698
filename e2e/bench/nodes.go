package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/e2e/internal/controlplane"
)

const (
	manyNodes = 5000
	// heartbeatsPerSecond is six times that of kubelets at rest, which report
	// their status every five minutes.
	heartbeatsPerSecond = 100
)

// nodesCost compares a Berth on many nodes with one on three.
type nodesCost struct {
	cpuRatio, peakMiB, heartbeatsPerSecond float64
	// heartbeat is the CPU that one costs a Berth that does nothing else.
	heartbeat time.Duration
}

// measureNodes runs two clusters that differ only in their nodes. The
// heartbeats go on during the turns of both, so that both meet the same machine.
func measureNodes(ctx context.Context, root string, o options) (cost nodesCost, err error) {
	log.Printf("Starting API servers with 3 and with %d nodes", manyNodes)
	var targets []*target
	var w *world
	requests := map[*target][][]byte{}
	extra := otherPools(manyNodes - 3)
	for _, nodes := range [][]*corev1.Node{nil, extra} {
		if w, err = startWorld(ctx, root, fewInstances, databasePool); err != nil {
			return cost, err
		}
		defer w.Stop()
		if err := w.addNodes(ctx, nodes); err != nil {
			return cost, err
		}
		t, err := w.startBerth(ctx, o.binary, berthName, "berth-nodes", fewRules)
		if err != nil {
			return cost, err
		}
		defer t.Kill()
		if err := t.verify(reference, w.requests[reference][0]); err != nil {
			return cost, err
		}
		targets, requests[t] = append(targets, t), w.requests[reference]
	}
	few, many := targets[0], targets[1]

	beating, stop := context.WithCancel(ctx)
	defer stop()
	var beats atomic.Int64
	var kubelets errgroup.Group
	pace := rate.NewLimiter(heartbeatsPerSecond, 1)
	for range 4 {
		kubelets.Go(func() error {
			for pace.Wait(beating) == nil {
				if err := w.heartbeat(ctx, extra[int(beats.Add(1))%len(extra)].Name); err != nil {
					return err
				}
			}
			return nil
		})
	}
	before, err1 := many.cpu()
	time.Sleep(3 * time.Second)
	after, err2 := many.cpu()
	cost.heartbeat = (after - before) / time.Duration(max(beats.Load(), 1))

	start, firstBeat := time.Now(), beats.Load()
	var ratios []float64
	for range 3 * o.rounds {
		base, err1 := few.measure(requests[few], 1, requestsPerTurn)
		measured, err2 := many.measure(requests[many], 1, requestsPerTurn)
		if err := errors.Join(ctx.Err(), err1, err2); err != nil {
			return cost, err
		}
		ratios = append(ratios, float64(measured.cpu)/float64(base.cpu))
	}
	cost.cpuRatio, cost.heartbeatsPerSecond = median(ratios), float64(beats.Load()-firstBeat)/time.Since(start).Seconds()
	stop()
	cost.peakMiB, err = many.PeakMiB()
	return cost, errors.Join(err, err1, err2, kubelets.Wait())
}

// otherPools returns nodes as a cloud's kubelets report them, in pools of 100.
// Half pass the reference pod's node selector, and none its affinity.
func otherPools(count int) []*corev1.Node {
	var nodes []*corev1.Node
	for i := 0; len(nodes) < count; i++ {
		pool := controlplane.Pool{Name: fmt.Sprint("batch", i), Zones: []string{"a", "b", "c", "d"}, PerZone: 25, Labels: map[string]string{
			corev1.LabelArchStable: []string{"arm64", "amd64"}[i%2],
		}}
		for label := range 12 {
			pool.Labels[fmt.Sprint("cloud.example.com/label-", label)] = fmt.Sprint("value-", i%(label+1))
		}
		nodes = append(nodes, pool.Nodes()...)
	}
	images := make([]corev1.ContainerImage, 30)
	for i := range images {
		name := fmt.Sprint("registry.example.com/team/application-", i)
		images[i] = corev1.ContainerImage{Names: []string{name + "@sha256:" + strings.Repeat("0", 64), name + ":v1.2.3"}, SizeBytes: 1 << 28}
	}
	for _, node := range nodes {
		node.Status.Images = images
		for _, pressure := range []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure} {
			node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{Type: pressure, Status: corev1.ConditionFalse, Reason: "KubeletHasNo" + string(pressure)})
		}
	}
	return nodes[:count]
}

func (w *world) addNodes(ctx context.Context, nodes []*corev1.Node) error {
	return inParallel(ctx, len(nodes), func(ctx context.Context, i int) error { return w.AddNodes(ctx, nodes[i]) })
}

func (w *world) heartbeat(ctx context.Context, node string) error {
	patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","lastHeartbeatTime":%q}]}}`, time.Now().UTC().Format(time.RFC3339))
	_, err := w.Client.CoreV1().Nodes().Patch(ctx, node, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}
