package cli

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/berth-k8s/berth/pkg/webhook"
)

func addCertificateFlags(flags *pflag.FlagSet, o *webhook.TLSOptions) {
	const day = 24 * time.Hour
	own := &o.SelfManaged
	flags.StringVar(&o.CertDir, "cert-dir", "/etc/berth/tls", "directory with tls.crt and tls.key, read again when they change")
	flags.StringVar(&own.Secret, "ca-secret", "", "issue certificates from a CA kept in this Secret, in place of --cert-dir")
	flags.StringVar(&own.Service, "service", "berth", "with --ca-secret: the Service that certificates name")
	flags.StringVar(&own.WebhookConfiguration, "webhook-configuration", "berth", "with --ca-secret: the configurations that get the CA bundle")
	flags.DurationVar(&own.CAValidity, "ca-validity", 3650*day, "with --ca-secret: the CA's lifetime")
	flags.DurationVar(&own.LeafValidity, "leaf-validity", 90*day, "with --ca-secret: a certificate's lifetime")
}

// checkCertificateFlags refuses a flag that would have no effect.
func checkCertificateFlags(flags *pflag.FlagSet, o webhook.TLSOptions) error {
	if o.SelfManaged.Secret != "" {
		for _, name := range []string{"cert-dir", "rules"} {
			if flags.Changed(name) {
				return usageErrorf("--ca-secret cannot be used with --%s", name)
			}
		}
		return nil
	}
	for _, name := range []string{"service", "webhook-configuration", "ca-validity", "leaf-validity"} {
		if flags.Changed(name) {
			return usageErrorf("--%s needs --ca-secret", name)
		}
	}
	return nil
}
