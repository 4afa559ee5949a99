# A primary on 127.0.0.1:6379 with replicas on 6380 and 6381. docs/deploy.md lists the variables.

x-node: &node
  build:
    context: .
    dockerfile: deploy/Dockerfile
    args:
      BASE_IMAGE: ${WEIR_BASE_IMAGE:-debian:bookworm-slim}
  environment:
    WEIR_PASSWORD: ${WEIR_PASSWORD:-}
  healthcheck:
    test: [CMD, weir-health]
    interval: 2s
    timeout: 5s
    retries: 3
    start_period: 60s
  stop_grace_period: 60s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# Protected mode would refuse every client: Docker forwards published ports from an address that
# is not the container's loopback. Publishing them on the host's loopback takes its place.
x-replica: &replica
  <<: *node
  command: [--bind, "*", --protected-mode, "no", --replicaof, primary, "6379",
            --requirepass, "${WEIR_PASSWORD:-}", --masterauth, "${WEIR_PASSWORD:-}"]
  depends_on:
    primary:
      condition: service_healthy

services:
  primary:
    <<: *node
    command: [--bind, "*", --protected-mode, "no",
              --requirepass, "${WEIR_PASSWORD:-}", --masterauth, "${WEIR_PASSWORD:-}"]
    ports: ["127.0.0.1:${WEIR_PRIMARY_PORT:-6379}:6379"]
    volumes: ["primary:/data"]

  replica1:
    <<: *replica
    ports: ["127.0.0.1:${WEIR_REPLICA1_PORT:-6380}:6379"]
    volumes: ["replica1:/data"]

  replica2:
    <<: *replica
    ports: ["127.0.0.1:${WEIR_REPLICA2_PORT:-6381}:6379"]
    volumes: ["replica2:/data"]

volumes:
  primary:
  replica1:
  replica2:
