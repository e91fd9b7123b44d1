{{- $own := list "LISTEN" "DATABASE_URL" "REDIS_URL" "ADMIN_KEY" "ENCRYPTION_KEY" }}
{{- range $role := list "api" "worker" }}
{{- $labels := include "recapito.labels" (dict "root" $ "role" $role) }}
{{- $values := index $.Values $role }}
{{- $secrets := list "database-url" "redis-url" "encryption-key" }}
{{- if eq $role "api" }}{{ $secrets = append $secrets "admin-key" }}{{ end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-{{ $role }}
  labels: {{- $labels | nindent 4 }}
spec:
  {{- if not (kindIs "invalid" $values.replicas) }}
  replicas: {{ $values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}{{ include "recapito.strings" $.Values.podLabels | indent 8 }}
      annotations: {{- include "recapito.strings" $.Values.podAnnotations | indent 8 }}
    spec:
      automountServiceAccountToken: false
      # A Service named recapito would otherwise add variables that start with RECAPITO_.
      enableServiceLinks: false
      imagePullSecrets: [{{ range $.Values.image.pullSecrets }}{name: {{ quote . }}},{{ end }}]
      serviceAccountName: {{ quote $.Values.serviceAccountName }}
      affinity: {{ toJson $.Values.affinity }}
      nodeSelector: {{- include "recapito.strings" $.Values.nodeSelector | indent 8 }}
      tolerations: {{ toJson $.Values.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $labels | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: recapito
          image: "{{ required "image.repository: is required; build the image, and push it" $.Values.image.repository }}:{{ $.Values.image.tag }}"
          {{- with $.Values.image.pullPolicy }}
          imagePullPolicy: {{ . }}
          {{- end }}
          args: [{{ $role }}]
          env:
            - {name: RECAPITO_LISTEN, value: ":8080"}
            {{- range $secrets }}
            - {name: RECAPITO_{{ upper . | replace "-" "_" }}_FILE, value: /secrets/{{ . }}}
            {{- end }}
            {{- range $name, $value := $.Values.settings }}
            {{- $name = trimPrefix "RECAPITO_" $name }}
            {{- if kindIs "invalid" $value }}{{ fail (printf "settings.%s: has no value; put one that starts with # in quotes" $name) }}{{ end }}
            {{- if has (trimSuffix "_FILE" $name) $own }}{{ fail (printf "settings.%s: the chart sets this; keys and URLs go in the Secret that secretName names" $name) }}{{ end }}
            - {name: RECAPITO_{{ $name }}, value: {{ include "recapito.value" $value | replace "$" "$$" | quote }}}
            {{- end }}
            {{- range $.Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          # It listens only once the database is migrated, which can take minutes.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 900
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          {{- if eq $role "api" }}
          # The Service goes on sending requests for a moment after the pod is told to stop.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          {{- end }}
          resources: {{ toJson $values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /secrets, readOnly: true}
            {{- range $.Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: secrets
          secret:
            secretName: {{ quote $.Values.secretName }}
            defaultMode: 288 # 0440
            items:
              {{- range $secrets }}
              - {key: {{ . }}, path: {{ . }}}
              {{- end }}
        {{- range $.Values.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
