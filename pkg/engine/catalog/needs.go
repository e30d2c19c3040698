package catalog

import (
	"slices"
	"strings"
)

// needs tells the constraints that an operator adds for its own sake from those
// that it passes on for its users.
type needs struct {
	NodeLabelDomain      string   `json:"nodeLabelDomain"`
	AntiAffinityPrefixes []string `json:"antiAffinityPrefixes"`
}

// NeedsNodeLabel reports whether the pod cannot work without its own selector or
// required node affinity on that key.
func (p *Pod) NeedsNodeLabel(key string) bool {
	if p.entry == nil || p.entry.Needs.NodeLabelDomain == "" {
		return false
	}
	domain, _, prefixed := strings.Cut(key, "/")
	subdomain, within := strings.CutSuffix(domain, p.entry.Needs.NodeLabelDomain)
	return prefixed && within && (subdomain == "" || strings.HasSuffix(subdomain, "."))
}

// NeedsAntiAffinity reports whether the pod cannot work without a required
// anti-affinity term of its own that selects pods by that key.
func (p *Pod) NeedsAntiAffinity(key string) bool {
	return p.entry != nil &&
		slices.ContainsFunc(p.entry.Needs.AntiAffinityPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}
