# Both nodes read this file. docker-compose.yml sets the variables.
data_dir: ${DATA_DIR}
partitions: 4 # fixed once the log exists
limits: {disk: 4GiB, events: 512MiB}

nats:
  url: ${NATS_URL}
  replicas: 3
  monitor: ["${MONITOR_1}", "${MONITOR_2}", "${MONITOR_3}"]

http:
  listen: ${HTTP_LISTEN}
  tokens:
    operator: ${CONSOLE_TOKEN}

# An agent or an account over NATS also needs its user in ../nats/nats.conf.
agents:
  helper: {type: nats}

channels:
  demo:
    main:
      dm: {policy: open}
