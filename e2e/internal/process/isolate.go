package process

import (
	"errors"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Environ is this process's environment without anything that leads to the user's cluster or through a proxy.
func Environ() []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return strings.HasPrefix(name, "KUBE") || strings.HasPrefix(name, "HELM_") ||
			strings.HasPrefix(name, "ETCD_") || strings.HasSuffix(name, "_PROXY")
	})
	return append(env, "KUBECONFIG="+os.DevNull)
}

var handedOut sync.Map

// FreeAddress returns an unused 127.0.0.1:PORT. The port is below the ephemeral range,
// so no outgoing connection takes it while its server starts or restarts.
func FreeAddress() (string, error) {
	var failures error
	for range 20 {
		address := net.JoinHostPort("127.0.0.1", strconv.Itoa(12000+rand.IntN(20000)))
		if _, taken := handedOut.LoadOrStore(address, true); taken {
			continue
		}
		listener, err := net.Listen("tcp", address)
		if err == nil {
			return address, listener.Close()
		}
		failures = errors.Join(failures, err)
	}
	return "", errors.Join(errors.New("found no free port"), failures)
}
