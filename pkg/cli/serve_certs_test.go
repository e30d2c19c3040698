package cli

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestServeRefusesCertificateFlagsThatWouldDoNothing(t *testing.T) {
	for args, want := range map[string]string{
		"--ca-secret=ca --cert-dir=tls":     "--ca-secret cannot be used with --cert-dir",
		"--ca-secret=ca --rules=rules.yaml": "--ca-secret cannot be used with --rules",
		"--leaf-validity=1h":                "--leaf-validity needs --ca-secret",
		"--ca-secret= --service=berth":      "--service needs --ca-secret",
	} {
		cmd := newServeCommand()
		cmd.SetArgs(append(strings.Fields(args), "--kubeconfig=absent"))
		cmd.SetOut(io.Discard)
		cmd.SetErr(io.Discard)
		assert.EqualError(t, cmd.Execute(), want, args)
	}
}
