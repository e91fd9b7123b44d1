{{/* The labels that select one role's pods. It takes a dict of "root" and "role". */}}
{{- define "recapito.labels" -}}
app.kubernetes.io/name: recapito
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .role }}
{{- end }}

{{/* A setting as its variable holds it: a list with commas between, and a map or a number as JSON. */}}
{{- define "recapito.value" -}}
{{- if kindIs "string" . }}{{ . }}{{ else if kindIs "slice" . }}{{ join "," . }}{{ else if not (kindIs "invalid" .) }}{{ toJson . }}{{ end }}
{{- end }}
