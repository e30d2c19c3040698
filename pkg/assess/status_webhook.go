package assess

import (
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// Probe is the outcome of a dry run that Berth always answers with a warning.
type Probe struct {
	Outcome   ProbeOutcome
	Namespace string
	// Detail is the error behind the outcome, if there is one.
	Detail string
}

// ProbeOutcome is what came of a probe.
type ProbeOutcome uint8

// The outcomes.
const (
	NotProbed ProbeOutcome = iota
	Answered
	// Untrusted is where the CA bundle does not vouch for Berth's certificate.
	Untrusted
	// CallFailed is where the API server refused the pod for that reason. Unanswered is where it let it pass.
	CallFailed
	Unanswered
	// NotSent is where the pod was refused before it reached Berth.
	NotSent
)

// The reasons of the checks on the webhook.
const (
	NotRegistered  engine.Reason = "NotRegistered"
	NoReadyReplica engine.Reason = "NoReadyReplica"
	UnreadyReplica engine.Reason = "UnreadyReplica"
	NotAnswering   engine.Reason = "NotAnswering"
	BundleMismatch engine.Reason = "BundleMismatch"
	BundleUnusable engine.Reason = "BundleUnusable"
	BundleExpiring engine.Reason = "BundleExpiring"
	NotChecked     engine.Reason = "NotChecked"
)

func checkWebhook(w *simulate.Webhook, in *Installation) []Check {
	const subject = "registration"
	switch w.State {
	case simulate.Unregistered:
		return []Check{{subject, Problem, NotRegistered, "no MutatingWebhookConfiguration sends new pods to Berth in " + in.Namespace + ", so they are not placed",
			"install the chart, or upgrade it with --set webhook.enabled=true; if Berth is in another namespace, pass --berth-namespace"}}
	case simulate.WebhookUnknown:
		return []Check{{subject, Unchecked, NotChecked, fmt.Sprint(w.Unread), "get that right"}}
	}
	meanwhile := "new pods are refused"
	if w.FailsOpen {
		meanwhile = "new pods are admitted unplaced"
	}
	checks := []Check{
		{Subject: subject, Message: fmt.Sprintf("as %s; if it is down, %s", w.Configuration, meanwhile)},
		checkReplicas(w, in.Namespace, meanwhile), checkCertificate(w, in, meanwhile),
	}
	// Else one of those has the cause, or no namespace takes part.
	if in.Probe.Outcome != NotProbed && !slices.ContainsFunc(checks, func(c Check) bool { return c.Severity == Problem }) {
		checks = append(checks, checkAnswer(in, meanwhile))
	}
	return checks
}

func checkReplicas(w *simulate.Webhook, namespace, meanwhile string) Check {
	const subject = "replicas"
	live := slices.DeleteFunc(slices.Clone(w.Replicas), func(pod *simulate.Pod) bool { return pod.Terminating })
	unready := slices.DeleteFunc(slices.Clone(live), isUp)
	count, remedy := fmt.Sprintf("%d of %d ready", len(live)-len(unready), len(live)), "see why it has no pods: kubectl describe deployment,service -n "+namespace
	if len(unready) > 0 && unready[0].IsPending() {
		remedy = fmt.Sprintf("see why it has no node: kubectl describe pod -n %s %s", namespace, unready[0].Name)
	} else if len(unready) > 0 {
		remedy = fmt.Sprintf("see what it waits for: kubectl logs -n %s %s", namespace, unready[0].Name)
	}
	switch {
	case w.External:
		return Check{Subject: subject, Message: "outside the cluster"}
	case w.State == simulate.NoReadyReplica:
		return Check{subject, Problem, NoReadyReplica, count + ", so " + meanwhile, remedy}
	case len(unready) > 0:
		return Check{subject, Warning, UnreadyReplica, count, remedy}
	default:
		return Check{Subject: subject, Message: count}
	}
}

// expiryWarning is well inside the time by which Berth and cert-manager renew a CA.
const expiryWarning = 14 * 24 * time.Hour

func checkCertificate(w *simulate.Webhook, in *Installation, meanwhile string) Check {
	const subject = "certificate"
	remedy := "put the CA of Berth's certificate into the caBundle of " + w.Configuration +
		". Berth does so itself for a self-managed CA, and its log says why it cannot; else check cert-manager's injector, or certs.secret.caBundle"
	if in.Probe.Outcome == Untrusted {
		return Check{subject, Problem, BundleMismatch, fmt.Sprintf("the CA bundle does not match Berth's certificate, so %s: %s", meanwhile, in.Probe.Detail), remedy}
	}
	authorities, err := cert.ParseCertsPEM(w.CABundle)
	switch {
	case len(w.CABundle) == 0 && (w.External || in.Probe.Outcome == Answered):
		return Check{Subject: subject, Message: "there is no CA bundle, so the API server trusts its system's CAs"}
	case err != nil:
		return Check{subject, Problem, BundleUnusable, "the CA bundle holds no certificate, so " + meanwhile, remedy}
	}
	expiry := slices.MaxFunc(authorities, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter
	date := expiry.UTC().Format(time.DateOnly)
	switch left := expiry.Sub(in.Now); {
	case left < 0:
		return Check{subject, Problem, BundleUnusable, fmt.Sprintf("the CA bundle expired on %s, so %s", date, meanwhile), "renew the CA, and " + remedy}
	case left < expiryWarning:
		return Check{subject, Warning, BundleExpiring, "the CA bundle expires on " + date, "renew the CA, and " + remedy}
	default:
		return Check{Subject: subject, Message: "the CA bundle is valid until " + date}
	}
}

func checkAnswer(in *Installation, meanwhile string) Check {
	const subject = "answer"
	remedy := "check that the control plane can reach Berth's port, through any firewall or NetworkPolicy, and read Berth's log in " + in.Namespace
	switch p := &in.Probe; p.Outcome {
	case Answered:
		return Check{Subject: subject, Message: "Berth answered a dry run in " + p.Namespace}
	case CallFailed:
		return Check{subject, Problem, NotAnswering, fmt.Sprintf("%s: %s", meanwhile, p.Detail), remedy}
	case Unanswered:
		return Check{subject, Problem, NotAnswering, fmt.Sprintf("Berth did not answer a dry run in %s, so %s", p.Namespace, meanwhile),
			remedy + "; the API server's log has the cause, which may also be a CA bundle that does not match"}
	default:
		return Check{subject, Unchecked, NotChecked, "a dry run did not reach Berth: " + p.Detail, "name with -n a namespace that takes part, and in which you may create pods"}
	}
}
