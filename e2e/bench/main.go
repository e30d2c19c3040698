// Command bench measures Berth against the floor and the textbook webhook, each
// in a process of its own, taking turns. It prints a report in Markdown.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/controlplane"
)

const (
	fewRules, manyRules = 10, 10_000
	// requestsPerTurn is short, so that all servers meet the same spells of the
	// machine. The textbook gets a tenth.
	requestsPerTurn = 2000
)

var connectionCounts = []int{1, 32}

// The names of the targets.
const (
	floorName, textbookName = "floor", "textbook"
	berthName, manyName     = "Berth", "Berth, 10,000 rules"
	otherName               = "other build"
)

type options struct {
	rounds       int
	quick, write bool
	// binary is this clone's Berth, and against another build or empty.
	binary, against string
}

func main() {
	var o options
	flag.IntVar(&o.rounds, "rounds", 11, "how many turns each server takes at each case")
	flag.BoolVar(&o.quick, "quick", false, "measure only CPU and latency against the floor, on 100 instances, in about a minute")
	flag.StringVar(&o.against, "against", "", "the path of another berth binary, to take turns with this clone's")
	flag.BoolVar(&o.write, "write", false, "put the report and the chart in docs/")
	flag.Parse()
	if o.rounds < 1 || o.write && (o.quick || o.against != "") {
		log.Fatal("-rounds must be at least 1, and -write needs a whole run of one build")
	}
	log.SetFlags(log.Ltime)
	if err := run(o); err != nil {
		log.Fatal(err)
	}
}

func run(o options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	root, err := berth.Root()
	if err != nil {
		return err
	}
	if o.binary, err = berth.Binary(); err != nil {
		return err
	}
	r := &results{options: o, samples: map[series][]sample{}, peakMiB: map[string]float64{}}
	instances := 100
	if !o.quick {
		instances = 1000
		log.Print("Measuring the handler and the compiler")
		if r.handler, err = measureHandler(ctx, root); err != nil {
			return err
		}
		if r.compile, err = measureCompile(manyRules); err != nil {
			return err
		}
	}

	log.Printf("Starting an API server, with %d instances of each application", instances)
	cluster, err := controlplane.Start(ctx, controlplane.Options{APIServerOnly: true})
	if err != nil {
		return err
	}
	defer cluster.Stop()
	w, err := newWorld(ctx, cluster, root, instances)
	if err != nil {
		return err
	}
	if err := r.measureServers(ctx, w, root); err != nil {
		return err
	}
	if !o.quick {
		if err := r.measureLargeCluster(ctx, w); err != nil {
			return err
		}
	}
	fmt.Print(r.markdown())
	if o.write {
		return r.write(root)
	}
	return nil
}

// A series is one server on one case, with some connections.
type series struct {
	target      string
	benchCase   *benchCase
	connections int
}

type results struct {
	options
	// samples holds a sample for each round.
	samples      map[series][]sample
	peakMiB      map[string]float64
	largePeakMiB float64
	handler      handlerCost
	compile      time.Duration
	creation     creationCost
}

func (r *results) measureServers(ctx context.Context, w *world, root string) error {
	var targets []*target
	var failures []error
	defer func() {
		for _, t := range targets {
			if t != nil && t.Process != nil {
				t.Kill()
			}
		}
	}()
	add := func(t *target, err error) *target {
		targets, failures = append(targets, t), append(failures, err)
		return t
	}
	floor := add(startBaseline(ctx, root, w.Dir, floorName))
	few := add(w.startBerth(ctx, r.binary, berthName, "berth-few", fewRules))
	if r.against != "" {
		add(w.startBerth(ctx, r.against, otherName, "berth-other", fewRules))
	}
	inEveryCase := targets
	if !r.quick {
		add(w.startBerth(ctx, r.binary, manyName, "berth-many", manyRules))
		add(startBaseline(ctx, root, w.Dir, textbookName))
	}
	if err := errors.Join(failures...); err != nil {
		return err
	}
	targetsOf := func(c *benchCase) []*target {
		if c == reference {
			return targets
		}
		return inEveryCase
	}
	for _, c := range cases {
		for _, t := range targetsOf(c)[1:] {
			if err := t.verify(c, w.requests[c][0]); err != nil {
				return err
			}
		}
	}
	for round := range r.rounds {
		log.Printf("Round %d of %d", round+1, r.rounds)
		for _, c := range cases {
			if err := errors.Join(ctx.Err(), r.takeTurns(targetsOf(c), c, w.requests[c])); err != nil {
				return err
			}
		}
	}
	for _, t := range targets {
		var err error
		if r.peakMiB[t.name], err = t.PeakMiB(); err != nil {
			return err
		}
	}
	if reads, err := few.metric(ctx, "berth_live_reads_total"); err != nil || reads > 0 {
		return errors.Join(fmt.Errorf("the caches were not warm: %v live reads", reads), err)
	}
	if r.quick {
		return nil
	}
	log.Print("Creating pods through the API server")
	var err error
	r.creation, err = w.measureCreation(ctx, floor, few)
	return err
}

func (r *results) takeTurns(targets []*target, c *benchCase, bodies [][]byte) error {
	for _, connections := range connectionCounts {
		for _, t := range targets {
			count := requestsPerTurn
			if t.name == textbookName {
				count /= 10
			}
			measured, err := t.measure(bodies, connections, count)
			if err != nil {
				return err
			}
			key := series{t.name, c, connections}
			r.samples[key] = append(r.samples[key], measured)
		}
	}
	return nil
}

// measureLargeCluster starts a new Berth, so that its peak includes start-up.
func (r *results) measureLargeCluster(ctx context.Context, w *world) error {
	log.Print("Filling the large cluster")
	if err := w.grow(ctx); err != nil {
		return err
	}
	t, err := w.startBerth(ctx, r.binary, berthName, "berth-large", fewRules)
	if err != nil {
		return err
	}
	defer t.Kill()
	if err := t.verify(reference, w.requests[reference][0]); err != nil {
		return err
	}
	if _, err := t.measure(w.requests[reference], 32, 30*requestsPerTurn); err != nil {
		return err
	}
	r.largePeakMiB, err = t.PeakMiB()
	return err
}
