{{/* Short enough for the longest suffix to fit in 63 characters. */}}
{{- define "berth.name" -}}
{{- $name := ternary .Release.Name (printf "%s-berth" .Release.Name) (contains "berth" .Release.Name) -}}
{{- default $name .Values.fullnameOverride | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{/* The berth command finds the Deployment by app.kubernetes.io/name. */}}
{{- define "berth.selectorLabels" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Helm adds managed-by when it installs, so the kustomize base is without it. */}}
{{- define "berth.labels" -}}
{{ include "berth.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | quote }}
{{- end -}}

{{/* The metadata of an object in Berth's namespace, less its name. */}}
{{- define "berth.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "berth.labels" . | nindent 2 }}
{{- end -}}

{{- define "berth.image" -}}
{{- with .Values.image -}}
{{- if .digest -}}
{{ .repository }}@{{ .digest }}
{{- else -}}
{{ .repository }}:{{ default $.Chart.AppVersion .tag | replace "+" "_" }}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* The Secret to mount, or nothing when Berth issues its own certificates. */}}
{{- define "berth.tlsSecret" -}}
{{- if eq .Values.certs.mode "cert-manager" -}}
{{ include "berth.name" . }}-tls
{{- else if eq .Values.certs.mode "secret" -}}
{{ required "certs.mode=secret needs certs.secret.name" .Values.certs.secret.name }}
{{- end -}}
{{- end -}}

{{- define "berth.podFailurePolicy" -}}
{{- default (ternary "Ignore" "Fail" (eq .Values.namespaces "all")) .Values.webhook.failurePolicy -}}
{{- end -}}

{{- define "berth.webhookMetadata" -}}
name: {{ include "berth.name" . }}
labels:
  {{- include "berth.labels" . | nindent 2 }}
annotations:
  # Otherwise AKS rewrites the namespace selectors, and Helm 4's next upgrade conflicts.
  admissions.enforcer/disabled: "true"
{{- if eq .Values.certs.mode "cert-manager" }}
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "berth.name" . }}
{{- end }}
{{- end -}}

{{/*
What all webhooks share; takes the root context and a path. Where the bundle is
injected the field must be absent, not empty: then neither a three-way merge
nor a server-side apply touches it.
*/}}
{{- define "berth.webhookClient" -}}
{{- $path := index . 1 -}}
{{- with index . 0 -}}
admissionReviewVersions: [v1]
timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
clientConfig:
  service:
    namespace: {{ .Release.Namespace | quote }}
    name: {{ include "berth.name" . }}
    port: {{ .Values.service.port }}
    path: {{ $path }}
  {{- if eq .Values.certs.mode "secret" }}
  caBundle: {{ required "certs.mode=secret needs certs.secret.caBundle: use --set-file" .Values.certs.secret.caBundle | b64enc }}
  {{- end }}
{{- end -}}
{{- end -}}

{{- define "berth.namespaceSelector" -}}
matchExpressions:
  - key: berth.dev/enabled
    {{- if eq .Values.namespaces "all" }}
    operator: NotIn
    values: ["false"]
    {{- else }}
    operator: In
    values: ["true"]
    {{- end }}
  - key: kubernetes.io/metadata.name
    operator: NotIn
    values: {{ concat (list "kube-system" .Release.Namespace) .Values.excludeNamespaces | uniq | toJson }}
{{- end -}}

{{/* These two are CEL, about the workload in the variable that they are given. */}}
{{- define "berth.recordOf" -}}
{{ . }}.spec.?jobTemplate.spec.orValue({{ . }}.spec).?template.?metadata.?annotations[?'berth.dev/record'].orValue('')
{{- end -}}

{{- define "berth.hasController" -}}
{{ . }}.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false))
{{- end -}}
