{{- $ruleset := dict -}}
{{- range $field, $value := pick .Values "pools" "rules" "profiles" "applications" "appSettings" -}}
{{- if $value }}{{ $_ := set $ruleset $field $value }}{{ end -}}
{{- end -}}
{{- if $ruleset -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "berth.name" . }}-values
  {{- include "berth.metadata" . | nindent 2 }}
    berth.dev/ruleset: "true"
data:
  ruleset.yaml: |
    apiVersion: berth.dev/v1
    kind: Ruleset
    {{- toYaml $ruleset | nindent 4 }}
{{- end }}
