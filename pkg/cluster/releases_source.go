package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

const hasLineage = lineageGroupLabel + "," + lineageKindLabel + "," + lineageNameLabel

// releaseSource reads the HelmReleases that have lineage labels. Its errors
// carry no detail, because one about decoding or conversion may quote a password.
func (c *Client) releaseSource(version string) resourceReader {
	client := c.dynamic.Resource(releaseResource.WithVersion(version))
	return resourceReader{
		resource: releaseResource.String(),
		list: func(ctx context.Context, namespace string, options metav1.ListOptions) (runtime.Object, error) {
			options.LabelSelector = cmp.Or(options.LabelSelector, hasLineage)
			list, err := client.Namespace(namespace).List(ctx, options)
			if err != nil {
				return nil, redact(err)
			}
			return list, nil
		},
		watch: func(ctx context.Context, namespace string, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = hasLineage
			events, err := client.Namespace(namespace).Watch(ctx, options)
			if err != nil {
				return nil, redact(err)
			}
			return redactEvents(events), nil
		},
	}
}

func redact(err error) error {
	if _, network := errors.AsType[*url.Error](err); network {
		return err
	}
	return redactedStatus(err)
}

func redactedStatus(err error) *apierrors.StatusError {
	status := metav1.Status{Status: metav1.StatusFailure, Message: "unreadable response (details withheld)"}
	if known, ok := errors.AsType[*apierrors.StatusError](err); ok {
		status.Code, status.Reason = known.ErrStatus.Code, known.ErrStatus.Reason
		status.Message = fmt.Sprintf("%d %s (details withheld)", status.Code, http.StatusText(int(status.Code)))
	}
	return &apierrors.StatusError{ErrStatus: status}
}

// redactEvents is watch.Filter, except that stopping it ends its goroutine.
func redactEvents(in watch.Interface) watch.Interface {
	events := make(chan watch.Event)
	out := watch.NewProxyWatcher(events)
	go func() {
		<-out.StopChan()
		in.Stop()
	}()
	go func() {
		defer close(events)
		for event := range in.ResultChan() {
			if event.Type == watch.Error {
				event.Object = &redactedStatus(apierrors.FromObject(event.Object)).ErrStatus
			}
			select {
			case events <- event:
			case <-out.StopChan():
				return
			}
		}
	}()
	return out
}
