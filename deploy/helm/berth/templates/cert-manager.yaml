{{- if eq .Values.certs.mode "cert-manager" -}}
{{- $name := include "berth.name" . -}}
{{- if not .Values.certs.certManager.issuerRef -}}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-self-signed
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-issuer
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  isCA: true
  commonName: {{ $name }}-issuer
  secretName: {{ $name }}-issuer
  duration: {{ .Values.certs.caValidity }}
  privateKey:
    algorithm: ECDSA
    size: 256
    # The injector swaps the bundle with no overlap. With the key kept, the old
    # and the renewed CA each vouch for the other's leaves.
    rotationPolicy: Never
  issuerRef:
    name: {{ $name }}-self-signed
    kind: Issuer
    group: cert-manager.io
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  ca:
    secretName: {{ $name }}-issuer
---
{{ end -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}
  {{- include "berth.metadata" . | nindent 2 }}
spec:
  secretName: {{ include "berth.tlsSecret" . }}
  dnsNames:
    - {{ $name }}.{{ .Release.Namespace }}.svc
  duration: {{ .Values.certs.leafValidity }}
  usages: [digital signature, server auth]
  privateKey:
    algorithm: ECDSA
    size: 256
    rotationPolicy: Always
  issuerRef:
    {{- default (dict "name" $name "kind" "Issuer" "group" "cert-manager.io") .Values.certs.certManager.issuerRef | toYaml | nindent 4 }}
{{- end }}
