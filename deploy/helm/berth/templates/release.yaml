{{- /*
berth release, as a hook, so that no pod stays behind Berth's gate. It has rights
of its own, for as long as it runs.

  pre-delete    while the rules still give each pod its first share
  post-delete   for the pods that were gated since
  post-upgrade  when balancing or the webhook has been turned off
*/ -}}
{{- $balances := (.Values.balance).enabled -}}
{{- $hooks := list -}}
{{- if $balances -}}
{{- $hooks = list "pre-delete" "post-delete" -}}
{{- if not .Values.webhook.enabled }}{{ $hooks = append $hooks "post-upgrade" }}{{ end -}}
{{- else if .Release.IsUpgrade -}}
{{- range dig "spec" "template" "spec" "containers" list (lookup "apps/v1" "Deployment" .Release.Namespace (include "berth.name" .)) -}}
{{- if has "--balance" (default list .args) }}{{ $hooks = list "post-upgrade" }}{{ end -}}
{{- end -}}
{{- end -}}

{{- if $hooks }}
{{- $name := printf "%s-release" (include "berth.name" .) }}
{{- $hook := dict "helm.sh/hook" (join "," $hooks) "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- /* Not Berth's own name, by which its Service and its commands find it. */}}
{{- $labels := dict "app.kubernetes.io/name" "berth-release" "app.kubernetes.io/instance" .Release.Name }}
{{- $clusterWide := dict "name" $name "labels" $labels "annotations" $hook }}
{{- $namespaced := merge (dict "namespace" .Release.Namespace) $clusterWide }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- toYaml $namespaced | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- toYaml $clusterWide | nindent 2 }}
rules:
  {{- include "berth.factRules" . | nindent 2 }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- toYaml $namespaced | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list]
{{- range $kind, $metadata := dict "ClusterRole" $clusterWide "Role" $namespaced }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- merge (dict "annotations" (dict "helm.sh/hook-weight" "1")) (deepCopy $namespaced) | toYaml | nindent 2 }}
spec:
  backoffLimit: 3
  template:
    metadata:
      labels:
        {{- merge (dict) $labels .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with (.Values.affinity).nodeAffinity }}
      affinity:
        nodeAffinity:
          {{- toYaml . | nindent 10 }}
      {{- end }}
      containers:
        - name: release
          image: {{ include "berth.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - release
            # Longer than a lease, after which no replica gates.
            - --for=10s
            - --berth-namespace={{ .Release.Namespace }}
            - --namespaces={{ .Values.namespaces }}
            - --exclude-namespaces={{ join "," .Values.excludeNamespaces }}
            - --cozystack={{ .Values.cozystack }}
          {{- with .Values.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
{{- end }}
