package main

import (
	"fmt"
	"strings"
)

// A benchCase is a captured request, and what it must be turned into.
type benchCase struct {
	title, review string
	// instance is the name in the request that differs between instances.
	instance string
	// want is the scheduling fields of instance 0, less the two default
	// tolerations. It is empty if there must be no patch.
	want string
}

const (
	armToleration = `{key: arch, operator: Equal, value: arm64, effect: NoSchedule}`
	hardZone      = `maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: Honor`
	softZone      = `maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway`
	softNode      = `maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway`
)

var (
	reference = &benchCase{"Reference: Zalando database, 8 KB", "zalando-database-pod.json", "acid-orders", `
nodeSelector: {kubernetes.io/arch: arm64}
tolerations: [{key: dedicated, operator: Equal, value: db, effect: NoSchedule}, ` + armToleration + `]
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: In, values: [db]}]}]}
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {application: spilo, cluster-name: acid-orders0, team: acid}}}
topologySpreadConstraints:
  - {` + hardZone + `, labelSelector: &peers {matchLabels: {application: spilo, cluster-name: acid-orders0}}}
  - {` + softNode + `, labelSelector: *peers}`}

	pooler = &benchCase{"Zalando pooler with replace, 7 KB", "zalando-pooler-pod.json", "acid-orders", `
nodeSelector: {pool: pooler, kubernetes.io/arch: amd64}
tolerations: [{key: dedicated, operator: Equal, value: pooler, effect: NoSchedule}]
topologySpreadConstraints:
  - {` + softZone + `, labelSelector: &peers {matchLabels: {
      application: db-connection-pooler, cluster-name: acid-orders0, connection-pooler: acid-orders0-pooler, pod-template-hash: 5b8c499fd9}}}
affinity:
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: *peers}]`}

	cloudNativePG = &benchCase{"CloudNativePG instance, 13 KB", "cnpg-instance-pod.json", "billing", `
nodeSelector: {kubernetes.io/arch: arm64}
tolerations: [` + armToleration + `]
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchExpressions: [{key: cnpg.io/cluster, operator: In, values: [billing0]}, {key: cnpg.io/podRole, operator: In, values: [instance]}]
topologySpreadConstraints:
  - {` + hardZone + `, labelSelector: &peers {
      matchLabels: {cnpg.io/cluster: billing0}, matchExpressions: [{key: cnpg.io/instanceName, operator: Exists}]}}
  - {` + softZone + `, nodeAffinityPolicy: Ignore, labelSelector: *peers}
  - {` + softNode + `, labelSelector: *peers}`}

	unmatched = &benchCase{"No rule matches, 5 KB", "kusion-server-pod.json", "kusion-server", ""}

	cases = []*benchCase{reference, pooler, cloudNativePG, unmatched}
)

const rulesetHeader = "apiVersion: berth.dev/v1\nkind: Ruleset\nrules:\n"

const matchingRules = `
  - name: databases
    match: {application: postgres, role: database}
    nodeSelector: {kubernetes.io/arch: arm64}
    tolerations: [` + armToleration + `]
    topologyPolicy: spreadAcrossZones
  - name: poolers
    match: {application: postgres, role: pooler}
    replace: [nodeAffinity, podAntiAffinity, tolerations]
    nodeSelector: {pool: pooler, kubernetes.io/arch: amd64}
    tolerations: [{key: dedicated, value: pooler, effect: NoSchedule}]
    topologyPolicy: [preferSpreadAcrossZones, onePerNode]
`

// misses are the shapes of the other rules. Each shares a key or a value with the pods.
var misses = []string{
	`{selector: {matchLabels: {application: spilo, team: other-%d}}}`,
	`{selector: {matchExpressions: [{key: cluster-name, operator: In, values: [a-%[1]d, b-%[1]d]}]}}`,
	`{role: database, namespaces: [team-%[1]d, "project-%[1]d-*"]}`,
	`{application: postgres, instance: other-%d}`,
}

// rulesets returns count rules, in documents that each fit a ConfigMap.
func rulesets(count int) []string {
	const perDocument = 2500
	var documents []string
	var rules strings.Builder
	rules.WriteString(matchingRules)
	for i := 2; i < count; i++ {
		fmt.Fprintf(&rules, "  - name: miss-%d\n    match: %s\n", i, fmt.Sprintf(misses[i%len(misses)], i))
		fmt.Fprintf(&rules, "    nodeSelector: {pool: pool-%d}\n    tolerations: [{key: dedicated, value: pool-%[1]d, effect: NoSchedule}]\n", i)
		rules.WriteString("    topologyPolicy: spreadAcrossZones\n")
		if (i+1)%perDocument == 0 || i+1 == count {
			documents = append(documents, rulesetHeader+rules.String())
			rules.Reset()
		}
	}
	return documents
}
