{{/* berth install renders this chart too, and has only the functions that are used here. */}}
{{- define "berth.selector" -}}
app.kubernetes.io/name: berth
{{- end }}

{{- define "berth.labels" -}}
{{ template "berth.selector" }}, app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "berth.metadata" -}}
namespace: {{ toJson .Release.Namespace }}, labels: { {{ template "berth.labels" . }} }
{{- end }}
