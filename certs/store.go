package certs

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	applycore "k8s.io/client-go/applyconfigurations/core/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
)

// store is the Secret that holds the authority.
type store struct {
	secrets         coreclient.SecretInterface
	namespace, name string
}

func (s store) String() string { return s.namespace + "/" + s.name }

// read returns the Secret, which it creates empty if there is none.
func (s store) read(ctx context.Context) (*corev1.Secret, error) {
	secret, err := s.secrets.Get(ctx, s.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		// RBAC can limit an apply to one name, which it cannot do for a POST.
		// Applying no data leaves alone what a faster replica has written.
		empty := applycore.Secret(s.name, s.namespace).WithLabels(map[string]string{"app.kubernetes.io/name": "berth"})
		secret, err = s.secrets.Apply(ctx, empty, metav1.ApplyOptions{FieldManager: fieldManager})
	}
	if err != nil {
		return nil, fmt.Errorf("reading Secret %s: %w", s, err)
	}
	return secret, nil
}

// write conflicts if the Secret changed since it was read.
func (s store) write(ctx context.Context, secret *corev1.Secret, ca *authority) error {
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	if err := ca.encodeInto(secret.Data); err != nil {
		return err
	}
	if _, err := s.secrets.Update(ctx, secret, metav1.UpdateOptions{FieldManager: fieldManager}); err != nil {
		return fmt.Errorf("writing Secret %s: %w", s, err)
	}
	return nil
}

func (s store) watch(ctx context.Context) (watch.Interface, error) {
	return s.secrets.Watch(ctx, metav1.SingleObject(metav1.ObjectMeta{Name: s.name}))
}
