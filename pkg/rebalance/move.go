package rebalance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/assess"
	"github.com/berth-k8s/berth/pkg/cluster"
	"github.com/berth-k8s/berth/pkg/simulate"
)

func stopped(reason error, format string, args ...any) error {
	return fmt.Errorf("%w: %s", reason, fmt.Sprintf(format, args...))
}

// errChanged is for a move that the cluster has overtaken.
var errChanged = errors.New("it or its peers keep changing")

// refusal is the API server's no to a request for one pod.
type refusal struct {
	request string
	error
}

// maxSetbacks keeps a restless workload from holding up the others.
const maxSetbacks = 5

// move returns nil, and no error, if it evicted nothing and the run should look again.
func (r *run) move(ctx context.Context, move *assess.Move) (*Moved, error) {
	before, err := r.evict(ctx, move)
	if no, refused := errors.AsType[refusal](err); refused {
		// A budget's count may lag, and a conflict or an absence shows in the next look.
		passing := errors.Is(no.error, errChanged) || apierrors.IsTooManyRequests(no.error) || apierrors.IsConflict(no.error) || apierrors.IsNotFound(no.error)
		if r.setbacks[move.Workload]++; !passing || r.setbacks[move.Workload] >= maxSetbacks {
			r.Refused[move.Workload] = assess.Refusal(no.request, no.error)
			return nil, nil
		}
		return nil, pause(ctx, r.idleSince)
	} else if err != nil {
		return nil, err
	}
	moved := &Moved{Move: move}
	r.Moved, r.Moves = append(r.Moved, moved), r.Moves[1:]
	delete(r.setbacks, move.Workload)
	r.Observer.Evicted(move, len(r.Moves))
	err = r.awaitReplacement(ctx, moved, before)
	r.idleSince = time.Now()
	r.Made.Insert(moved.successors...)
	return moved, err
}

// evict returns the pod and its peers as they were.
func (r *run) evict(ctx context.Context, move *assess.Move) ([]*simulate.Pod, error) {
	if err := r.confirmPlacing(ctx, move); err != nil {
		return nil, err
	}
	peers, version, err := r.readPeers(ctx, move)
	if err != nil {
		return nil, err
	} else if !move.StillSafe(peers) {
		return nil, refusal{"the move", errChanged}
	}
	// With the version, a pod that has become the primary since that read is not evicted.
	eviction := &policyv1.Eviction{
		TypeMeta:      metav1.TypeMeta{APIVersion: policyv1.SchemeGroupVersion.String(), Kind: "Eviction"},
		ObjectMeta:    metav1.ObjectMeta{Namespace: move.Namespace, Name: move.Pod},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: new(move.UID()), ResourceVersion: &version}},
	}
	// The client must not try again by itself, on what is by then an old look at the peers.
	err = r.core.RESTClient().Post().Namespace(move.Namespace).Resource("pods").Name(move.Pod).SubResource("eviction").MaxRetries(0).Body(eviction).Do(ctx).Error()
	return peers, refusalOf("its eviction", err)
}

// refusalOf passes on an error after which the request may have been carried out.
func refusalOf(request string, err error) error {
	var status apierrors.APIStatus
	if errors.As(err, &status) && status.Status().Code < 500 {
		return refusal{request, err}
	}
	return err
}

// confirmPlacing creates the replacement as a dry run. That also finds a policy or a quota that would refuse it.
func (r *run) confirmPlacing(ctx context.Context, move *assess.Move) error {
	pods := r.core.Pods(move.Namespace)
	stored, err := pods.Get(ctx, move.Pod, metav1.GetOptions{})
	if err != nil {
		return refusalOf("reading it", err)
	} else if stored.UID != move.UID() {
		return refusal{"the move", errChanged}
	}
	trial, err := move.Trial(ctx, stored)
	if err != nil {
		return err
	}
	answer, err := pods.Create(ctx, trial, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if cluster.IsCallFailure(err) {
		return stopped(ErrNotPlacing, "%v; see berth status", err)
	} else if err != nil {
		return refusalOf("a dry run of its replacement", err)
	}
	placed, err := move.IsPlaced(ctx, answer)
	if !placed && err == nil {
		return stopped(ErrNotPlacing, "a dry run of the replacement of %s/%s came back otherwise; see berth status", move.Namespace, move.Pod)
	}
	return err
}

// readPeers also returns the resource version of the pod that is to move.
func (r *run) readPeers(ctx context.Context, move *assess.Move) (peers []*simulate.Pod, version string, _ error) {
	for _, selector := range move.Selectors() {
		list, err := r.core.Pods(move.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return nil, "", fmt.Errorf("listing pods: %w", err)
		}
		for i := range list.Items {
			stored := &list.Items[i]
			if stored.UID == move.UID() && version == "" {
				version = stored.ResourceVersion
			}
			peer, err := simulate.PodOf(stored)
			if err != nil {
				return nil, "", err
			}
			peers = append(peers, peer)
		}
	}
	return peers, version, nil
}

// awaitReplacement waits until the pod has gone, and each new replica is ready.
func (r *run) awaitReplacement(ctx context.Context, moved *Moved, before []*simulate.Pod) error {
	start := time.Now()
	// While the old pod is ending, it may hold the room or the port that the new one needs.
	schedulable := start
	for {
		live, _, err := r.readPeers(ctx, moved.Move)
		if err != nil {
			return err
		}
		successors, gone := moved.Successors(before, live)
		waiting := moved.note(successors)
		what := "a replacement of " + moved.Pod
		switch {
		case waiting == nil && !gone:
			what = moved.Pod + " to end"
		case waiting == nil && len(successors) > 0:
			moved.Took = time.Since(start)
			return nil
		case waiting == nil:
		case !waiting.IsPending():
			what = waiting.Name + " to be ready on " + waiting.Node
		default:
			what = "a node for " + waiting.Name
		}
		if !gone || waiting == nil || !waiting.IsPending() || waiting.Waiting.Message == "" {
			schedulable = time.Now()
		} else if time.Since(schedulable) > r.PendingTimeout || time.Since(start) > r.Timeout {
			return stopped(ErrPending, "%s/%s: %s", moved.Namespace, waiting.Name, waiting.Waiting.Message)
		}
		if time.Since(start) > r.Timeout {
			return stopped(ErrNotReady, "waited %s for %s", r.Timeout, what)
		}
		r.Observer.Waiting(what)
		if err := pause(ctx, start); err != nil {
			return err
		}
	}
}

// note records the successors, and returns one that is not ready, if there is one.
func (m *Moved) note(successors []*simulate.Pod) *simulate.Pod {
	m.successors = nil
	for _, pod := range slices.Backward(successors) {
		m.Replacement, m.To, m.successors = pod.Name, pod.Node, append(m.successors, pod.UID)
	}
	if i := slices.IndexFunc(successors, func(pod *simulate.Pod) bool { return !pod.Ready }); i >= 0 {
		return successors[i]
	}
	return nil
}
