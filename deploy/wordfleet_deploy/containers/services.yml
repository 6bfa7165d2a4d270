# Service definitions for emulated and real fleets. docker-compose.yml extends these, and a
# deploy reads them. Each adds its own image, user and volumes.

x-hardened: &hardened
  read_only: true
  tmpfs: ["/tmp:size=64m,mode=1777"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  restart: unless-stopped
  # Docker's default driver never rotates, and would fill an SD card.
  logging:
    driver: local
    options: {max-size: 5m, max-file: "3"}

services:
  # Reads /keys and /text. Writes /state and /run/wordfleet. The image has its health check.
  trainer:
    <<: *hardened
    pull_policy: never
    command: [wordfleet, device, --keys, /keys, --text, /text, --state, /state,
              --status, /run/wordfleet, --suggest-port, "8765", --aggregator, aggregator]

  # Reads /keys. Shares /run/wordfleet with its trainer.
  exporter:
    <<: *hardened
    pull_policy: never
    command: [python, -m, wordfleet_monitoring, exporter, --keys, /keys, --status, /run/wordfleet]
    healthcheck:
      test: [CMD, python, -m, wordfleet_monitoring, health, exporter, --keys, /keys]
      interval: 10s
      timeout: 10s
      start_period: 1m

  # Reads /keys and /order. Writes /runs and /cache. The image has its health check.
  aggregator:
    <<: *hardened
    pull_policy: never
    command: [wordfleet, aggregator, --keys, /keys, --order, /order/order.json, --runs, /runs]
    tmpfs: ["/tmp:size=1g,mode=1777"]
    stop_grace_period: 30s

  # Docker passes its client's proxy to every container, and BusyBox's wget ignores `no_proxy`.
  # So this check and Grafana's disable the proxy.
  # Reads prometheus/, keys/ and targets/ in /etc/wordfleet. Writes /prometheus.
  prometheus:
    <<: *hardened
    image: ${WORDFLEET_PROMETHEUS_IMAGE:-prom/prometheus:v3.5.5}
    command:
      - --config.file=/etc/wordfleet/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=15d
      - --storage.tsdb.retention.size=2GB
    healthcheck:
      test: [CMD, wget, -Y, "off", -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
      timeout: 5s
      start_period: 2m

  # Reads /etc/grafana. Writes /var/lib/grafana.
  grafana:
    <<: *hardened
    image: ${WORDFLEET_GRAFANA_IMAGE:-grafana/grafana:12.0.10}
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /etc/grafana/admin-password
      NO_PROXY: prometheus
    healthcheck:
      test: [CMD, wget, -Y, "off", -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      timeout: 5s
      start_period: 2m

  # A one-shot job.
  task:
    <<: *hardened
    pull_policy: never
    restart: "no"
    network_mode: none
    healthcheck: {disable: true}
