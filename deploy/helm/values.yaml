# Build it from the Dockerfile, and push it where the cluster can pull it.
image:
  repository: ""
  tag: latest
  pullPolicy: ""
  # The names of Secrets.
  pullSecrets: []

# A Secret of yours, with the keys database-url, redis-url, admin-key and encryption-key.
secretName: recapito

# Any other setting of docs/configuration.md, without RECAPITO_, such as PUBLIC_URL: https://webhooks.example.com
settings: {}

# More variables, as a container's env takes them. It is the place for a secret one, such as RECAPITO_DECRYPTION_KEYS.
env: []

# For files, such as the portal's logo or the database's authority.
volumes: []
volumeMounts: []

# For every pod.
serviceAccountName: ""
podLabels: {}
podAnnotations: {}
affinity: {}
nodeSelector: {}
tolerations: []

# Make replicas null to leave it to an autoscaler.
api:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}

worker:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}
