# docker compose -f docker-compose.yml -f docker-compose.demo.yml up
#
# Adds a receiver that prints the webhooks of the tenant "default". For it, the URL guard lets
# through its one address, and http:// to any public one. Leave this file out of anything real.
x-opened: &opened
  networks: [stores, outside, demo]
  environment:
    RECAPITO_ALLOW_NETWORKS: 172.29.250.10/32
    RECAPITO_ALLOW_HTTP: "true"

services:
  api: *opened
  worker: *opened

  receiver:
    build: .
    command: [listen, --register, --addr, "0.0.0.0:9000", --as, "http://172.29.250.10:9000/"]
    restart: on-failure
    networks:
      demo: {ipv4_address: 172.29.250.10}
    volumes: ["keys:/keys:ro"]
    depends_on:
      api: {condition: service_healthy}
    environment:
      RECAPITO_URL: http://api:8080
      RECAPITO_ADMIN_KEY_FILE: /keys/admin.key

networks:
  demo:
    internal: true
    ipam:
      # Other containers get addresses from ip_range, so none can take the receiver's.
      config: [{subnet: 172.29.250.0/24, ip_range: 172.29.250.128/25}]
