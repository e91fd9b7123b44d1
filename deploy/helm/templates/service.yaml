apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-api
spec:
  selector: {{- include "recapito.labels" (dict "root" . "role" "api") | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
