package catalog

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyLaunchersNeedKubeVirtsConstraints(t *testing.T) {
	for labels, launcher := range map[string]bool{
		"kubevirt.io=virt-launcher":                                               true,
		"kubevirt.io=virt-launcher,vmi.kubevirt.io/id=a":                          true,
		"kubevirt.io=virt-launcher,capk.cluster.x-k8s.io/kubevirt-machine-name=m": true,
		"application=spilo":                                                       false,
		"app=web":                                                                 false,
	} {
		pod := newCatalog(t).Recognise(labelsOf(t, labels))
		for key, its := range map[string]bool{
			"kubevirt.io/schedulable": true, "cpu-model.node.kubevirt.io/EPYC": true, "notkubevirt.io/a": false, "kubevirt.io": false, "pool": false,
		} {
			assert.Equal(t, launcher && its, pod.NeedsNodeLabel(key), "%s on %s", key, labels)
		}
		for key, its := range map[string]bool{"kubevirt.io/created-by": true, "pr.kubevirt.io/uid": true, "kubevirt.io/vm": false} {
			assert.Equal(t, launcher && its, pod.NeedsAntiAffinity(key), "%s on %s", key, labels)
		}
	}
}
