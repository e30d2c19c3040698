# The ruleset, in the fields of docs/ruleset.md. If any of the five is set, they
# become one ConfigMap. Other ConfigMaps in Berth's namespace that are labelled
# berth.dev/ruleset=true add to it. Quote a label value that looks like a number
# or a boolean, since Helm would turn 1.20 into 1.2.
rules: []
#  - name: databases
#    match: {application: postgres, role: database}
#    nodeSelector: {pool: db}
#    topologyPolicy: spreadAcrossZones
profiles: []
applications: []
appSettings: {}
pools: []
#  - name: gpu
#    nodeLabel: pool=gpu
#    taints: [nvidia.com/gpu=present:NoSchedule]
#    reserved: true
#    allow: {namespaceSelector: {matchLabels: {team: ml}}}

# An admission policy that keeps outsiders off the reserved pools above, also
# while Berth is down and in namespaces that take no part. See docs/pools.md.
policy:
  enabled: false
  # deny or warn.
  action: deny

# Which namespaces take part.
#   labelled: those labelled berth.dev/enabled=true
#   all:      all but those labelled berth.dev/enabled=false
namespaces: labelled
# Namespaces that never take part, besides kube-system and Berth's own. With
# `namespaces: all`, list your network plugin's.
excludeNamespaces: []

# Read settings from Cozystack's applications. This lets Berth read every
# HelmRelease, and their values can hold passwords.
cozystack: false

balance:
  # Runs the controller that splits a Deployment's replicas into shares, and keeps
  # spread ones even through a scale-down: see docs/shares.md. This lets Berth
  # list and patch every pod.
  enabled: false

webhook:
  # false is the off switch: Berth keeps running, and is not called.
  enabled: true
  # What happens to a new pod, or to a DaemonSet's new or changed template, when
  # Berth does not answer: Fail refuses it, and Ignore admits it unplaced. Empty
  # is Fail, or Ignore with `namespaces: all`. A workload that brings a
  # berth.dev/record follows it too. Other writes are always admitted.
  failurePolicy: ""
  timeoutSeconds: 5

certs:
  # self-managed, cert-manager or secret.
  mode: self-managed
  # Lifetimes, unless the mode is secret. A certificate is replaced when a third
  # of its lifetime is left. With cert-manager, the CA must last over three leaves.
  caValidity: 87600h
  leafValidity: 2160h
  certManager:
    # An issuer of yours, in place of the chart's own CA. It must set ca.crt.
    issuerRef: {}
    #  name: internal-ca
    #  kind: ClusterIssuer
  secret:
    # A Secret in Berth's namespace with tls.crt and tls.key, for the DNS name
    # SERVICE.NAMESPACE.svc.
    name: ""
    # The PEM certificates that the API server is to trust. Use --set-file.
    caBundle: ""

image:
  repository: ghcr.io/berth-k8s/berth
  # Empty is the chart's appVersion.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
# The Deployment's. Empty keeps a replica ready throughout an upgrade. With
# hostNetwork, a lone replica then needs a second node.
strategy: {}
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
priorityClass:
  # An existing class. Empty makes one with the value below.
  name: ""
  # The highest that is not reserved for the system: other pods wait for Berth.
  # Kubernetes does not let it change after the install.
  value: 1000000000

# Go's memory limit follows limits.memory. There is no CPU limit, because
# throttling Berth delays every new pod.
resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 512Mi

# How long a stopping replica keeps answering after it turns unready, so that
# API servers stop calling it first.
shutdownDelaySeconds: 10

# How long a replica stays ready while it is cut off from the API server, and so
# may be serving old rules. "0s" is for ever.
maxStaleness: 2m

# Berth's own placement.
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
# Empty spreads each revision over nodes, and over zones where it can.
topologySpreadConstraints: []

# For a control plane that cannot reach pod addresses. The ports must then be
# free on as many nodes as there are replicas, and the namespace needs the
# privileged Pod Security level.
hostNetwork: false
ports:
  webhook: 9443
  # Probes and metrics.
  ops: 8080
service:
  port: 443

# These meet the restricted Pod Security profile. On OpenShift, set runAsUser
# and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

podLabels: {}
podAnnotations: {}
# More arguments for `berth serve`, and more environment variables.
extraArgs: []
extraEnv: []

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# The name of the Deployment, the Service and the webhook configurations. Empty
# is the release's name, with "-berth" added unless it holds "berth".
fullnameOverride: ""
