package cluster

import (
	"context"
	"strings"
	"time"
	"unicode"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/tools/record/util"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
)

const (
	eventQueueLength = 1024
	maxEventMessage  = 1024
	eventTimeout     = 5 * time.Second

	// Limits on all Events together, and on repeats of one.
	eventsPerSecond, eventBurst   = 10, 100
	repeatsPerSecond, repeatBurst = 1.0 / 60, 2
)

// Events sends Warning Events in the background. A repeat raises the count of
// the first; when the queue is full, Events are dropped and counted.
type Events struct {
	client   *Client
	observer Observer
	queue    chan warning
}

type warning struct {
	about           corev1.ObjectReference
	reason, message string
}

// NewEvents returns a sender that queues until it runs.
func NewEvents(client *Client, observer Observer) *Events {
	return &Events{client: client, observer: observer, queue: make(chan warning, eventQueueLength)}
}

// Decided queues a pod's notices on its owner: a controller discards warnings.
// It never blocks, and keeps nothing of its arguments.
func (e *Events) Decided(decision *engine.Decision, dryRun bool) {
	if len(decision.Notices) == 0 || dryRun || decision.Object.Kind != kube.KindPod || decision.Owner.Name == "" {
		return
	}
	owner := corev1.ObjectReference{
		APIVersion: printable(decision.Owner.APIVersion),
		Kind:       printable(decision.Owner.Kind),
		Namespace:  printable(decision.Object.Namespace),
		Name:       printable(decision.Owner.Name),
		UID:        types.UID(printable(decision.Owner.UID)),
	}
	for _, notice := range decision.Notices {
		e.warn(owner, string(notice.Reason), notice.Message)
	}
}

func (e *Events) warn(about corev1.ObjectReference, reason, message string) {
	select {
	case e.queue <- warning{about, reason, printable(message)}:
	default:
		e.observer.EventDropped()
	}
}

// printable returns a bounded copy with no control characters.
func printable(text string) string {
	if len(text) > maxEventMessage {
		text = strings.ToValidUTF8(text[:maxEventMessage-len("...")], "") + "..."
	}
	return strings.Clone(strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text))
}

// Run sends Events until ctx ends.
func (e *Events) Run(ctx context.Context) {
	limiter := rate.NewLimiter(eventsPerSecond, eventBurst)
	failures := failureLog{log: logr.FromContextOrDiscard(ctx)}
	correlator := record.NewEventCorrelatorWithOptions(record.CorrelatorOptions{
		LRUCacheSize: eventQueueLength,
		QPS:          repeatsPerSecond,
		BurstSize:    repeatBurst,
		// By default an object's Events share one budget, and one repeated
		// warning would silence the others.
		SpamKeyFunc: func(event *corev1.Event) string {
			about := event.InvolvedObject
			return strings.Join([]string{about.Kind, about.Namespace, about.Name, string(about.UID), event.Message}, "\n")
		},
	})
	for {
		select {
		case <-ctx.Done():
			return
		case w := <-e.queue:
			if err := e.send(ctx, correlator, limiter, w.event()); err != nil && ctx.Err() == nil {
				e.observer.EventDropped()
				failures.report(err, "Cannot send an Event")
			}
		}
	}
}

func (w warning) event() *corev1.Event {
	now := metav1.Now()
	return &corev1.Event{
		ObjectMeta:          metav1.ObjectMeta{Namespace: w.about.Namespace, Name: util.GenerateEventName(w.about.Name, now.UnixNano())},
		InvolvedObject:      w.about,
		Type:                corev1.EventTypeWarning,
		Reason:              w.reason,
		Message:             w.message,
		Source:              corev1.EventSource{Component: "berth"},
		ReportingController: "berth",
		FirstTimestamp:      now,
		LastTimestamp:       now,
		Count:               1,
	}
}

func (e *Events) send(ctx context.Context, correlator *record.EventCorrelator, limiter *rate.Limiter, event *corev1.Event) error {
	result, err := correlator.EventCorrelate(event)
	if err != nil || result.Skip {
		return err
	}
	if err := limiter.Wait(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	event, events := result.Event, e.client.core.Events(event.Namespace)
	if event.Count > 1 {
		_, err := events.Patch(ctx, event.Name, types.StrategicMergePatchType, result.Patch, metav1.PatchOptions{})
		if !apierrors.IsNotFound(err) { // else the first has expired
			return err
		}
	}
	_, err = events.Create(ctx, event, metav1.CreateOptions{})
	return err
}
