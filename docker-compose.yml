# docker compose up --scale worker=3
# docker compose exec api cat /keys/admin.key
#
# Only the API is published, and only on this machine's loopback. The first start generates the keys into the
# volume "keys". Back it up: without its encryption.key, the endpoints in the database cannot be read.
x-settings: &settings
  RECAPITO_DATABASE_URL_FILE: /keys/database-url
  RECAPITO_REDIS_URL: redis://redis
  RECAPITO_ENCRYPTION_KEY_FILE: /keys/encryption.key
  # These are unset unless .env has them.
  RECAPITO_DECRYPTION_KEYS: ${RECAPITO_DECRYPTION_KEYS:-}
  RECAPITO_ALLOW_NETWORKS: ${RECAPITO_ALLOW_NETWORKS:-}
  RECAPITO_ALLOW_HTTP: ${RECAPITO_ALLOW_HTTP:-}
  RECAPITO_PROXY: ${RECAPITO_PROXY:-}
  RECAPITO_FAILING_AFTER: ${RECAPITO_FAILING_AFTER:-}
  RECAPITO_ENDPOINT_DEFAULTS: ${RECAPITO_ENDPOINT_DEFAULTS:-}
  RECAPITO_OPERATOR_TENANT: ${RECAPITO_OPERATOR_TENANT:-}
  RECAPITO_PORTAL_COLOR: ${RECAPITO_PORTAL_COLOR:-}
  RECAPITO_PORTAL_LOGO: ${RECAPITO_PORTAL_LOGO:-}
  RECAPITO_PORTAL_NAME: ${RECAPITO_PORTAL_NAME:-}
  RECAPITO_PORTAL_ORIGINS: ${RECAPITO_PORTAL_ORIGINS:-}
  RECAPITO_PUBLIC_URL: ${RECAPITO_PUBLIC_URL:-}

x-recapito: &recapito
  build: .
  restart: unless-stopped
  stop_grace_period: 15s
  networks: [stores, outside]
  volumes: ["keys:/keys:ro"]
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}
  healthcheck:
    test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:8080/readyz"]
    interval: 5s

services:
  keys:
    image: postgres:17-alpine # any image with a shell would do, and this one is needed anyway
    entrypoint: [sh, /compose-keys.sh, /keys, /var/lib/postgresql/data]
    network_mode: none
    volumes: ["keys:/keys", "postgres:/var/lib/postgresql/data:ro", "./deploy/compose-keys.sh:/compose-keys.sh:ro,z"]
    environment:
      RECAPITO_ADMIN_KEY: ${RECAPITO_ADMIN_KEY:-}
      RECAPITO_ENCRYPTION_KEY: ${RECAPITO_ENCRYPTION_KEY:-}
      RECAPITO_DECRYPTION_KEYS: ${RECAPITO_DECRYPTION_KEYS:-}
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}

  postgres:
    image: postgres:17-alpine
    restart: unless-stopped
    networks: [stores]
    depends_on:
      keys: {condition: service_completed_successfully}
    environment:
      POSTGRES_USER: recapito
      POSTGRES_PASSWORD_FILE: /keys/postgres-password
    volumes: ["postgres:/var/lib/postgresql/data", "keys:/keys:ro"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, recapito]
      interval: 2s
      retries: 30

  redis:
    image: redis:7-alpine
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    restart: unless-stopped
    networks: [stores]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 30

  api:
    <<: *recapito
    command: [api]
    ports: ["127.0.0.1:8080:8080"]
    environment:
      <<: *settings
      RECAPITO_ADMIN_KEY_FILE: /keys/admin.key

  worker:
    <<: *recapito
    command: [worker]
    environment: *settings

networks:
  stores: {internal: true}
  outside:

volumes:
  keys:
  postgres:
  redis:
