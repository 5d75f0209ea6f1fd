# Three NATS servers and two chatweir nodes on one machine. docs/cluster.md explains it.
# First write a file .env beside this one; deploy/compose/env.example lists what it needs.
name: chatweir

x-nats: &nats
  image: nats:2.15.3-alpine
  command: [--config, /etc/nats/nats.conf]
  restart: unless-stopped
  healthcheck:
    # The full check also waits for the cluster's leader, and for this server's streams to catch up.
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
    interval: 5s
    timeout: 4s
    retries: 5
    start_period: 2m

# NATS parses each variable as a config value, so the passwords carry their own quotes.
x-nats-environment: &nats-environment
  CLIENT_LISTEN: '"0.0.0.0:4222"'
  ROUTE_LISTEN: '"0.0.0.0:6222"'
  MONITOR_LISTEN: '"0.0.0.0:8222"'
  STORE_DIR: '"/data"'
  ROUTES: >-
    ["nats://route:${ROUTE_PASSWORD:?set it in .env}@nats-1:6222",
    "nats://route:${ROUTE_PASSWORD:?set it in .env}@nats-2:6222",
    "nats://route:${ROUTE_PASSWORD:?set it in .env}@nats-3:6222"]
  ROUTE_PASSWORD: '"${ROUTE_PASSWORD:?set it in .env}"'
  SERVICE_PASSWORD: '"${SERVICE_PASSWORD:?set it in .env}"'
  OPERATOR_PASSWORD: '"${OPERATOR_PASSWORD:?set it in .env}"'
  CONNECTOR_PASSWORD: '"${CONNECTOR_PASSWORD:?set it in .env}"'
  AGENT_PASSWORD: '"${AGENT_PASSWORD:?set it in .env}"'

x-chatweir: &chatweir
  build: .
  command: [serve, --config, /etc/chatweir/chatweir.yaml]
  restart: unless-stopped
  # Longer than drain_timeout, so that a stop leaves no send open.
  stop_grace_period: 45s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Started, not healthy: a node waits for NATS itself, and needs only two of the three.
  depends_on: [nats-1, nats-2, nats-3]
  environment:
    DATA_DIR: /data
    HTTP_LISTEN: 0.0.0.0:8422
    # Commands that are run in the container read this too.
    NATS_URL: "nats://chatweir:${SERVICE_PASSWORD:?set it in .env}@nats-1:4222,nats://chatweir:${SERVICE_PASSWORD:?set it in .env}@nats-2:4222,nats://chatweir:${SERVICE_PASSWORD:?set it in .env}@nats-3:4222"
    MONITOR_1: http://nats-1:8222
    MONITOR_2: http://nats-2:8222
    MONITOR_3: http://nats-3:8222
    CONSOLE_TOKEN: ${CONSOLE_TOKEN:?set it in .env}
  healthcheck:
    test: [CMD, /chatweir, ready, "127.0.0.1:8422"]
    interval: 5s
    timeout: 4s
    retries: 5
    start_period: 2m

# Configs are mounted by their folder, so that a reload sees a file that an editor has replaced.
services:
  nats-1:
    <<: *nats
    environment: {<<: *nats-environment, SERVER_NAME: nats-1}
    volumes: ["./deploy/compose/nats:/etc/nats:ro", "nats-1:/data"]
    ports: ["127.0.0.1:4222:4222"]
  nats-2:
    <<: *nats
    environment: {<<: *nats-environment, SERVER_NAME: nats-2}
    volumes: ["./deploy/compose/nats:/etc/nats:ro", "nats-2:/data"]
    ports: ["127.0.0.1:4223:4222"]
  nats-3:
    <<: *nats
    environment: {<<: *nats-environment, SERVER_NAME: nats-3}
    volumes: ["./deploy/compose/nats:/etc/nats:ro", "nats-3:/data"]
    ports: ["127.0.0.1:4224:4222"]
  chatweir-1:
    <<: *chatweir
    hostname: chatweir-1
    volumes: ["./deploy/compose/chatweir:/etc/chatweir:ro", "chatweir-1:/data"]
    ports: ["127.0.0.1:8422:8422"]
  chatweir-2:
    <<: *chatweir
    hostname: chatweir-2
    volumes: ["./deploy/compose/chatweir:/etc/chatweir:ro", "chatweir-2:/data"]
    ports: ["127.0.0.1:8423:8422"]

volumes:
  nats-1:
  nats-2:
  nats-3:
  chatweir-1:
  chatweir-2:
