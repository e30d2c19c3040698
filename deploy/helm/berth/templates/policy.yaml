{{- /* What `berth policy` prints for the pools in the values. A test holds the two equal. */ -}}
{{- if (.Values.policy).enabled -}}
{{- $byName := dict -}}
{{- range .Values.pools }}{{ if .reserved }}{{ $_ := set $byName .name . }}{{ end }}{{ end -}}
{{- if gt (len $byName) 64 -}}
{{- fail "more than 64 pools are reserved, which is beyond the API server's cost limit for an admission policy" -}}
{{- end -}}

{{- $pools := list -}}
{{- $taints := dict -}}
{{- $allow := dict -}}
{{- range $name := keys $byName | sortAlpha -}}
{{- $pool := get $byName $name -}}
{{- $conditions := include "berth.allowConditions" ($pool.allow | default dict) | fromJsonArray -}}
{{- /* A pool that allows every namespace is closed to none. */ -}}
{{- if or $conditions (not (kindIs "map" $pool.allow)) -}}
{{- if $conditions }}{{ $_ := set $allow $name $conditions }}{{ end -}}
{{- $label := split "=" $pool.nodeLabel -}}
{{- if $pool.namespaceLabel -}}
{{- $pools = append $pools (dict "name" $name "key" $label._0 "namespaceLabel" $pool.namespaceLabel) -}}
{{- else -}}
{{- $pools = append $pools (dict "name" $name "key" $label._0 "value" $label._1) -}}
{{- end -}}
{{- $_ := set $taints $name (include "berth.repellingTaints" $pool | fromJsonArray) -}}
{{- end -}}
{{- end -}}

{{- $spec := .Files.Get "files/policy.yaml" | fromYaml -}}
{{- $constants := list (dict "name" "pools" "expression" (toJson $pools)) (dict "name" "taints" "expression" (toJson $taints)) (dict "name" "allow" "expression" (toJson $allow)) -}}
{{- $_ := set $spec "variables" (concat $constants $spec.variables) -}}
{{- $exempt := concat (list "kube-system" .Release.Namespace) .Values.excludeNamespaces | uniq | sortAlpha -}}
{{- $_ = set $spec.matchConstraints "namespaceSelector" (dict "matchExpressions" (list (dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" $exempt))) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ include "berth.name" . }}-reserved-pools
  labels:
    {{- include "berth.labels" . | nindent 4 }}
spec:
  {{- toYaml $spec | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ include "berth.name" . }}-reserved-pools
  labels:
    {{- include "berth.labels" . | nindent 4 }}
spec:
  policyName: {{ include "berth.name" . }}-reserved-pools
  validationActions: [{{ title .Values.policy.action }}]
{{- end }}
