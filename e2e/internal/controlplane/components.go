package controlplane

import (
	"context"
	"net"
	"os/exec"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/e2e/internal/process"
	"github.com/berth-k8s/berth/e2e/internal/tools"
)

// controllers leaves out those that need real kubelets or routable pod addresses. Fewer also start sooner.
var controllers = []string{
	"deployment", "replicaset", "statefulset", "daemonset", "job", "cronjob", "disruption",
	"namespace", "garbagecollector", "podgc", "serviceaccount", "clusterrole-aggregation",
	"persistentvolume-binder", "pvc-protection", "pv-protection",
}

func (c *Cluster) run(ctx context.Context, tool tools.Tool, args ...string) (*process.Process, error) {
	path, err := tools.Find(ctx, tool)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(path, args...)
	// A little memory buys much of the CPU that these servers spend on collecting garbage.
	cmd.Env = append(process.Environ(), "GOGC=300")
	if tool.Name == tools.Etcd.Name {
		cmd.Env = append(cmd.Env, "ETCD_UNSUPPORTED_ARCH=arm64") // etcd 3.4 asks for this on arm64.
	}
	return process.Start(cmd, filepath.Join(c.Dir, tool.Name+".log"))
}

func (c *Cluster) startEtcd(ctx context.Context) error {
	address, err := process.FreeAddress()
	if err != nil {
		return err
	}
	peerAddress, err := process.FreeAddress()
	if err != nil {
		return err
	}
	c.etcdURL = "http://" + address
	peerURL := "http://" + peerAddress
	etcd, err := c.run(ctx, tools.Etcd,
		"--data-dir="+filepath.Join(c.Dir, "etcd"), "--unsafe-no-fsync",
		"--listen-client-urls="+c.etcdURL, "--advertise-client-urls="+c.etcdURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--initial-cluster=default="+peerURL)
	if err != nil {
		return err
	}
	c.others = append(c.others, etcd)
	return etcd.WaitReady(ctx, func(ctx context.Context) error {
		connection, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return connection.Close()
	})
}

func (c *Cluster) startAPIServer(ctx context.Context) error {
	host, port, err := net.SplitHostPort(c.address)
	if err != nil {
		return err
	}
	args := []string{
		"--etcd-servers=" + c.etcdURL,
		"--bind-address=" + host, "--advertise-address=" + host, "--secure-port=" + port,
		"--tls-cert-file=" + c.path(servingCertFile), "--tls-private-key-file=" + c.path(servingKeyFile),
		"--token-auth-file=" + c.path(tokensFile), "--authorization-mode=Node,RBAC",
		"--service-account-issuer=https://" + c.address,
		"--service-account-key-file=" + c.path(signingKeyFile), "--service-account-signing-key-file=" + c.path(signingKeyFile),
		// The API server dials a webhook's Service at its cluster IP, which must not lead off this machine.
		"--service-cluster-ip-range=127.77.0.0/16", "--endpoint-reconciler-type=none",
		// No kubelet would lift a new node's taint, and a pod need not wait for its namespace's ServiceAccount.
		"--disable-admission-plugins=TaintNodesByCondition,ServiceAccount",
		// Managed clusters run these, and they run again after a webhook has changed a pod.
		"--enable-admission-plugins=PodNodeSelector,PodTolerationRestriction,ExtendedResourceToleration",
		"--enable-priority-and-fairness=false", "--allow-privileged", "--profiling=false",
	}
	if policy := c.options.AuditPolicy; policy != "" {
		args = append(args, "--audit-policy-file="+policy, "--audit-log-path="+c.AuditLog())
	}
	apiServer, err := c.run(ctx, tools.APIServer, append(args, c.options.APIServerArgs...)...)
	if err != nil {
		return err
	}
	c.apiServer = apiServer
	return apiServer.WaitReady(ctx, func(ctx context.Context) error {
		if err := c.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(); err != nil {
			return err
		}
		_, err := c.Client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
		return err
	})
}

func (c *Cluster) startControllers(ctx context.Context) error {
	start := func(tool tools.Tool, user string, args ...string) (*process.Process, error) {
		kubeconfig, err := c.writeKubeconfig(tool.Name, c.credentials.tokens[user])
		if err != nil {
			return nil, err
		}
		p, err := c.run(ctx, tool, append(args, "--kubeconfig="+kubeconfig,
			"--secure-port=0", "--leader-elect=false", "--kube-api-qps=1000", "--kube-api-burst=2000")...)
		if err == nil {
			c.others = append(c.others, p)
		}
		return p, err
	}
	scheduler, err := start(tools.Scheduler, schedulerUser,
		// A pod that is tried again before the scheduler's cache has the new volume would wait five minutes: kubernetes/kubernetes#93552.
		"--pod-max-in-unschedulable-pods-duration=1s")
	if err != nil {
		return err
	}
	if c.options.NoControllers {
		return c.waitForScheduler(ctx, scheduler)
	}
	manager, err := start(tools.ControllerManager, controllerManagerUser,
		"--controllers="+strings.Join(controllers, ","), "--use-service-account-credentials",
		// A claim whose binding lost a race waits for the next sync.
		"--pvclaimbinder-sync-period=2s")
	if err != nil {
		return err
	}
	err = manager.WaitReady(ctx, func(ctx context.Context) error {
		_, err := c.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
	if err != nil {
		return err
	}
	return c.waitForScheduler(ctx, scheduler)
}

// waitForScheduler waits for its verdict on a pod. There are no nodes yet, so the pod is never bound.
func (c *Cluster) waitForScheduler(ctx context.Context, scheduler *process.Process) error {
	pods := c.Client.CoreV1().Pods(metav1.NamespaceDefault)
	pod, err := pods.Create(ctx, NewPod("scheduler-probe", nil), metav1.CreateOptions{})
	if err != nil {
		return err
	}
	err = scheduler.WaitReady(ctx, func(ctx context.Context) error {
		_, err := c.unschedulable(ctx, pod.Namespace, pod.Name)
		return err
	})
	if err != nil {
		return err
	}
	return pods.Delete(ctx, pod.Name, metav1.DeleteOptions{})
}

// NewPod returns the smallest valid pod.
func NewPod(name string, labels map[string]string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "example.invalid/app:1"}}},
	}
}
