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
	"slices"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/e2e/internal/berth"
)

const (
	fewRules, manyRules         = 10, 10_000
	fewInstances, manyInstances = 100, 1000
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

// The parts of a run.
const partCPU, partCreation, partNodes, partCode, partMemory, partReports, partDrill = "cpu", "creation", "nodes", "code", "memory", "reports", "drill"

// Each of these is a whole run, with published figures of its own.
var (
	webhookParts = []string{partCPU, partCreation, partNodes, partCode, partMemory}
	commandParts = []string{partReports, partDrill}
)

var allParts = slices.Concat(webhookParts, commandParts)

type options struct {
	rounds       int
	parts        []string
	quick, write bool
	// binary is this clone's Berth, and against another build or empty.
	binary, against string
}

func (o options) runs(part string) bool { return slices.Contains(o.parts, part) }

func main() {
	var o options
	flag.IntVar(&o.rounds, "rounds", 11, "how many turns each server takes at each case")
	only := flag.String("only", "", "run only these parts, from "+strings.Join(allParts, ","))
	commands := flag.Bool("commands", false, "measure the commands that read a cluster, in place of the webhook")
	flag.BoolVar(&o.quick, "quick", false, "use fewer instances and servers, and by default run only the part cpu, in about a minute")
	flag.StringVar(&o.against, "against", "", "the path of another berth binary, to take turns with this clone's in the part cpu")
	flag.BoolVar(&o.write, "write", false, "put the figures and the chart in docs/ and README.md")
	flag.Parse()
	switch {
	case *only != "":
		o.parts = strings.Split(*only, ",")
	case *commands:
		o.parts = commandParts
	case o.quick:
		o.parts = []string{partCPU}
	default:
		o.parts = webhookParts
	}
	log.SetFlags(log.Ltime)
	if unknown := sets.New(o.parts...).Delete(allParts...); len(unknown) > 0 {
		log.Fatalf("-only takes %v, not %v", allParts, sets.List(unknown))
	}
	if o.rounds < 1 || o.write && (o.quick || o.against != "" || *only != "") {
		log.Fatal("-rounds must be at least 1, and -write needs a whole run of one build")
	}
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
	if o.runs(partCode) {
		log.Print("Measuring the handler and the compiler")
		if r.handler, err = measureHandler(ctx, root); err != nil {
			return err
		}
		if r.compile, err = measureCompile(manyRules); err != nil {
			return err
		}
	}
	if o.runs(partReports) {
		if r.reports, err = measureReports(ctx, root, o.binary); err != nil {
			return err
		}
	}
	if o.runs(partDrill) {
		if r.drill, err = measureDrill(ctx, o.binary); err != nil {
			return err
		}
	}
	if o.runs(partNodes) {
		if r.nodes, err = measureNodes(ctx, root, o); err != nil {
			return err
		}
	}
	if o.runs(partCPU) || o.runs(partCreation) || o.runs(partMemory) {
		if err := r.measureInOneCluster(ctx, root); err != nil {
			return err
		}
	}
	fmt.Print(r.markdown())
	if o.write {
		return r.write(root)
	}
	return nil
}

func (r *results) measureInOneCluster(ctx context.Context, root string) error {
	instances := manyInstances
	if r.quick {
		instances = fewInstances
	}
	log.Printf("Starting an API server, with %d instances of each application", instances)
	w, err := startWorld(ctx, root, instances, databasePool, poolerPool)
	if err != nil {
		return err
	}
	defer w.Stop()
	if err := r.measureServers(ctx, w, root); err != nil || !r.runs(partMemory) {
		return err
	}
	return r.measureLargeCluster(ctx, w)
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
	// creation holds the median time of each way.
	creation map[string]time.Duration
	nodes    nodesCost
	// reports and drill are tables.
	reports, drill string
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
	for round := 0; round < r.rounds && r.runs(partCPU); round++ {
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
	if !r.runs(partCreation) {
		return nil
	}
	log.Print("Creating pods through the API server")
	var err error
	r.creation, err = w.measureCreation(ctx, floor, few, r.rounds)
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
