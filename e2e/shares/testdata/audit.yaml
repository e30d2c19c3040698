apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: Metadata, verbs: [patch, update, delete], namespaces: [writes], resources: [{group: "", resources: [pods]}]}
