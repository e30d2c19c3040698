{{/* A pool's allow, as the JSON list of conditions that files/policy.yaml reads. */}}
{{- define "berth.allowConditions" -}}
{{- $conditions := list -}}
{{- with .namespaces }}{{ $conditions = append $conditions (dict "namespaces" (toStrings .)) }}{{ end -}}
{{- with .namespaceSelector -}}
{{- range $key, $value := .matchLabels -}}
{{- $conditions = append $conditions (dict "key" (list $key) "In" (list $value)) -}}
{{- end -}}
{{- range .matchExpressions -}}
{{- if has .operator (list "In" "NotIn") -}}
{{- $conditions = append $conditions (dict "key" (list .key) .operator (uniq .values | sortAlpha)) -}}
{{- else -}}
{{- $conditions = append $conditions (dict .operator (list .key)) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- toJson $conditions -}}
{{- end -}}

{{/* A pool's taints that keep pods off, as a JSON list. One whose value is each namespace's own has none. */}}
{{- define "berth.repellingTaints" -}}
{{- $taints := list -}}
{{- range toStrings .taints -}}
{{- $effect := (split ":" .)._1 -}}
{{- $pair := split "=" (split ":" .)._0 -}}
{{- $taint := dict "key" $pair._0 "effect" $effect -}}
{{- if or $pair._1 (not $.namespaceLabel) }}{{ $_ := set $taint "value" ($pair._1 | default "") }}{{ end -}}
{{- if ne $effect "PreferNoSchedule" }}{{ $taints = append $taints $taint }}{{ end -}}
{{- end -}}
{{- if not $taints }}{{ fail (printf "the reserved pool %s needs a NoSchedule or NoExecute taint" .name) }}{{ end -}}
{{- toJson $taints -}}
{{- end -}}
