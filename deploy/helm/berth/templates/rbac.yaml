{{- $name := include "berth.name" . -}}
{{- $selfManaged := eq .Values.certs.mode "self-managed" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  {{- include "berth.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
rules:
  {{- include "berth.factRules" . | nindent 2 }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  {{- if (.Values.balance).enabled }}
  # To release gated pods, and set deletion costs.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  {{- end }}
  {{- if $selfManaged }}
  # To inject the CA bundle.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, watch, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  {{- include "berth.metadata" . | nindent 2 }}
rules:
  # Rulesets, and the copies of their last valid content.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, delete]
  {{- if (.Values.balance).enabled }}
  # The election. A name cannot limit create.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [berth-balance]
    verbs: [get, update]
  {{- end }}
  {{- if $selfManaged }}
  # The CA. Berth creates it by server-side apply, so the name limits that too.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-ca]
    verbs: [get, watch, create, patch, update]
  {{- end }}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- if eq $kind "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels:
    {{- include "berth.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
