{{/* The RBAC rules for all that a decision reads. */}}
{{- define "berth.factRules" -}}
# Settings, and what the guards check.
- apiGroups: [""]
  resources: [namespaces, nodes, persistentvolumes, persistentvolumeclaims]
  verbs: [get, list, watch]
- apiGroups: [storage.k8s.io]
  resources: [storageclasses]
  verbs: [get, list, watch]
- apiGroups: [node.k8s.io]
  resources: [runtimeclasses]
  verbs: [get, list, watch]
# Pods' owners.
- apiGroups: [apps]
  resources: [deployments, replicasets, statefulsets, daemonsets]
  verbs: [get, list, watch]
- apiGroups: [batch]
  resources: [jobs, cronjobs]
  verbs: [get, list, watch]
- apiGroups: [argoproj.io]
  resources: [rollouts]
  verbs: [get, list, watch]
# Application objects.
{{- range $.Files.Get "files/application-objects.yaml" | fromYamlArray }}
{{- $parts := splitn "." 2 . }}
- apiGroups: [{{ $parts._1 }}]
  resources: [{{ $parts._0 }}]
  verbs: [get, list, watch]
{{- end }}
{{- if .Values.cozystack }}
- apiGroups: [helm.toolkit.fluxcd.io]
  resources: [helmreleases]
  verbs: [get, list, watch]
{{- end }}
{{- end -}}
