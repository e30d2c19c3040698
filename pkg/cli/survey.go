package cli

import (
	"fmt"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// policy compiles the rules in force.
func (c *connection) policy() (*engine.Policy, error) {
	rules, err := c.readRules()
	if err != nil {
		return nil, err
	}
	return engine.Compile(rules.Rulesets())
}

// survey is snapshot for a report that also covers the namespaces that take no part.
func (c *connection) survey(kinds ...string) (*simulate.Snapshot, error) {
	snapshot, err := c.take(kinds...)
	if err != nil {
		return nil, err
	}
	if _, exists := snapshot.Namespaces[c.namespace]; !exists && c.namespace != "" {
		return nil, fmt.Errorf("namespace %s does not exist; choose another with -n, or all with -A", c.namespace)
	}
	return snapshot, nil
}

// layout is what a report's text depends on, besides the report.
type layout struct {
	scope         string
	allNamespaces bool
	width         int
}

func (c *connection) layout() layout {
	return layout{c.scope(), c.namespace == "", widthOf(c.cmd.OutOrStdout())}
}
