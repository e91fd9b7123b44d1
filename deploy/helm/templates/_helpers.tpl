{{/* The labels that select one role's pods. It takes a dict of "root" and "role". */}}
{{- define "recapito.labels" -}}
app.kubernetes.io/name: recapito
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .role }}
{{- end }}

{{/* A setting as its variable holds it: a list with commas between, and a map or a number as JSON. */}}
{{- define "recapito.value" -}}
{{- if kindIs "string" . }}{{ . }}{{ else if kindIs "slice" . }}{{ join "," . }}{{ else }}{{ toJson . }}{{ end }}
{{- end }}

{{/* A map with every value as a string, since Kubernetes takes no other in labels and annotations. */}}
{{- define "recapito.strings" -}}
{{- range $name, $value := . }}
{{ quote $name }}: {{ include "recapito.value" $value | quote }}
{{- end }}
{{- end }}
