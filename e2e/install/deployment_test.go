package install_test

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/berth"
	"github.com/berth-k8s/berth/e2e/internal/process"
)

// A deployment runs the installed Deployment's pods as processes.
type deployment struct {
	t        *testing.T
	service  *service
	replicas []*replica
}

type replica struct {
	berth.Server
	address string
	// secret is what CertDir mounts, if anything.
	secret string
}

// run starts the replicas at once, and returns when they place pods.
func run(t *testing.T) *deployment {
	t.Helper()
	d := &deployment{t: t, service: startService(t)}
	t.Cleanup(d.kill)
	d.scaleUp()
	return d
}

func (d *deployment) scaleUp() {
	d.t.Helper()
	for len(d.replicas) < int(*d.installed().Spec.Replicas) {
		d.replicas = append(d.replicas, d.start())
	}
	for _, r := range d.replicas {
		d.waitInService(r)
	}
	waitUntilPlacing(d.t)
}

// roll does a rolling update: an old replica is stopped once a new one is ready.
func (d *deployment) roll() {
	d.t.Helper()
	var stopping sync.WaitGroup
	defer stopping.Wait()
	for i, old := range d.replicas {
		d.replicas[i] = d.start()
		d.waitInService(d.replicas[i])
		stopping.Go(func() { assert.NoError(d.t, old.Stop()) })
	}
}

// kill fails the test if a replica has ended by itself, as after a data race.
func (d *deployment) kill() {
	for _, r := range d.replicas {
		select {
		case <-r.Done():
			assert.Fail(d.t, "a replica has ended", r.address)
		default:
			r.Kill()
		}
	}
	d.replicas = nil
}

func (d *deployment) waitInService(r *replica) {
	d.t.Helper()
	require.NoError(d.t, r.WaitReady(d.t.Context(), func(context.Context) error { return d.service.routesTo(r) }))
}

func (d *deployment) installed() *appsv1.Deployment {
	d.t.Helper()
	installed, err := cluster.Client.AppsV1().Deployments(berth.Namespace).Get(d.t.Context(), name, metav1.GetOptions{})
	require.NoError(d.t, err)
	return installed
}

// start changes only the addresses and paths that a pod would have to itself.
func (d *deployment) start() *replica {
	t := d.t
	t.Helper()
	pod := d.installed().Spec.Template.Spec
	container := pod.Containers[0]

	dir, opsAddress := t.TempDir(), freeAddress(t)
	r := &replica{address: freeAddress(t), Server: berth.Server{OpsURL: "http://" + opsAddress}}
	kubeconfig, err := cluster.ServiceAccountKubeconfig(t.Context(), berth.Namespace, pod.ServiceAccountName)
	require.NoError(t, err)
	args := append(slices.Clone(container.Args), "--listen="+r.address, "--ops-listen="+opsAddress, "--kubeconfig="+kubeconfig)
	for i, volume := range pod.Volumes {
		r.secret, r.CertDir = volume.Secret.SecretName, filepath.Join(dir, "volume")
		for j := range args {
			args[j] = strings.Replace(args[j], container.VolumeMounts[i].MountPath, r.CertDir, 1)
		}
		r.mount(t)
	}

	cmd, err := berth.Command(context.Background(), args...)
	require.NoError(t, err)
	r.Process, err = process.Start(cmd, filepath.Join(dir, "log"))
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("log of replica %s:\n%s", r.address, r.Log())
		}
	})
	d.service.follow(r, container.ReadinessProbe.HTTPGet.Path)
	return r
}

// mount updates the volume as a kubelet does, by swapping one symbolic link.
func (r *replica) mount(t *testing.T) {
	t.Helper()
	version := filepath.Join(r.CertDir, ".."+rand.Text())
	require.NoError(t, os.MkdirAll(version, 0o700))
	data := getSecret(t, r.secret).Data
	for key, content := range data {
		require.NoError(t, os.WriteFile(filepath.Join(version, key), content, 0o600))
	}
	current := filepath.Join(r.CertDir, "..data")
	old, err := os.Readlink(current)
	first := err != nil
	require.NoError(t, os.Symlink(version, current+"_tmp"))
	require.NoError(t, os.Rename(current+"_tmp", current))
	if !first {
		require.NoError(t, os.RemoveAll(old))
		return
	}
	for key := range data {
		require.NoError(t, os.Symlink(filepath.Join("..data", key), filepath.Join(r.CertDir, key)))
	}
}

func getSecret(t *testing.T, name string) *corev1.Secret {
	t.Helper()
	secret, err := cluster.Client.CoreV1().Secrets(berth.Namespace).Get(t.Context(), name, metav1.GetOptions{})
	require.NoError(t, err)
	return secret
}

func freeAddress(t *testing.T) string {
	t.Helper()
	address, err := process.FreeAddress()
	require.NoError(t, err)
	return address
}
