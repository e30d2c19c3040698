{{- /* Values that the schema cannot hold against each other. This renders nothing. */ -}}

{{- define "berth.seconds" -}}
{{- $seconds := 0 -}}
{{- range regexFindAll "[0-9]+[hms]" . -1 -}}
{{- $unit := get (dict "h" 3600 "m" 60 "s" 1) (trunc -1 .) -}}
{{- $seconds = add $seconds (mul $unit (atoi (trimAll "hms" .))) -}}
{{- end -}}
{{- $seconds -}}
{{- end -}}

{{- with .Values.certs -}}
{{- $ca := include "berth.seconds" .caValidity | int64 -}}
{{- $leaf := include "berth.seconds" .leafValidity | int64 -}}
{{- if and (eq .mode "self-managed") (or (lt $leaf 10) (gt $leaf $ca)) -}}
{{- fail "certs.leafValidity must be at least 10s, and no longer than certs.caValidity" -}}
{{- end -}}
{{- if and (eq .mode "cert-manager") (lt $leaf 3600) -}}
{{- fail "certs.leafValidity must be at least 1h, or cert-manager refuses it" -}}
{{- end -}}
{{- if and (eq .mode "cert-manager") (not .certManager.issuerRef) (ge (mul 3 $leaf) $ca) -}}
{{- fail "certs.leafValidity must be under a third of certs.caValidity: a renewed CA reaches the bundle only with the next leaf" -}}
{{- end -}}
{{- end -}}

{{- if has (int .Values.ports.ops) (list (int .Values.ports.webhook) (int .Values.service.port)) -}}
{{- fail "ports.ops must differ from ports.webhook and service.port" -}}
{{- end -}}

{{- $name := include "berth.name" . -}}
{{- if not (regexMatch "^[a-z][-a-z0-9]*$" $name) -}}
{{- fail (printf "%q is not a valid Service name; set fullnameOverride" $name) -}}
{{- end -}}
