{{- define "a2a-sidecar.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "a2a-sidecar.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "a2a-sidecar.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* A length of time such as 90s or "1h 30m", in whole seconds. */}}
{{- define "a2a-sidecar.seconds" -}}
{{- $units := dict "s" 1 "sec" 1 "second" 1 "ms" 0.001 "m" 60 "min" 60 "minute" 60 "h" 3600 "hr" 3600 "hour" 3600 "d" 86400 "day" 86400 }}
{{- $seconds := 0 }}
{{- if not (regexMatch "^([0-9.]+ *[a-z]+ *)+$" (toString .)) }}
  {{- fail (printf "agent.timeout is %q: write it like 90s or 10m, so that the chart can fit the grace period to it" (toString .)) }}
{{- end }}
{{- range regexFindAll "[0-9.]+ *[a-z]+" (toString .) -1 }}
  {{- $unit := regexFind "[a-z]+" . }}
  {{- $factor := get $units $unit | default (get $units (trimSuffix "s" $unit)) }}
  {{- $seconds = addf $seconds (mulf (regexFind "[0-9.]+" .) (required (printf "agent.timeout has the unit %q: use s, m, h or d" $unit) $factor)) }}
{{- end }}
{{- ceil $seconds | int }}
{{- end }}
