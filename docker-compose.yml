# An emulated fleet: the aggregator, three Pis with their exporters, Prometheus and Grafana.
#
#     docker compose up        then open http://localhost:3000
#
# docs/compose.md lists the variables, and says how to change the number of Pis.
# Every service extends services.yml, which holds what it shares with a real fleet: its command, a
# read-only root, no capabilities, a health check and rotated logs.

x-services: &services ./deploy/wordfleet_deploy/containers/services.yml

x-user: &user ${WORDFLEET_USER:-1000:1000}

x-after-setup: &after-setup
  user: *user
  depends_on:
    setup: {condition: service_completed_successfully}

x-build: &build
  context: .
  args: [WORDFLEET_PYTHON_IMAGE, WORDFLEET_BUILDER_IMAGE]

x-trainer: &trainer
  <<: *after-setup
  extends: {file: *services, service: trainer}
  image: ${COMPOSE_PROJECT_NAME}-client

x-exporter: &exporter
  <<: *after-setup
  extends: {file: *services, service: exporter}
  image: ${COMPOSE_PROJECT_NAME}-client
  command: [python, -m, wordfleet_monitoring, exporter, --keys, /keys, --status, /run/wordfleet,
            --emulate]

# A trainer reports its status to its exporter through a tmpfs volume.
x-status: &status
  driver_opts: {type: tmpfs, device: tmpfs, o: "size=1m,mode=1777"}

services:
  # Issues the keys, partitions the corpus, writes the training job, and exits.
  setup:
    extends: {file: *services, service: task}
    image: ${COMPOSE_PROJECT_NAME}-server
    user: *user
    command: [wordfleet, compose, setup]
    environment:
      WORDFLEET_PIS: 3
      WORDFLEET_CORPUS: ${WORDFLEET_CORPUS:-}
      WORDFLEET_AUTHOR_COLUMN: ${WORDFLEET_AUTHOR_COLUMN:-}
      WORDFLEET_TEXT_COLUMN: ${WORDFLEET_TEXT_COLUMN:-}
      WORDFLEET_RECIPE: ${WORDFLEET_RECIPE:-}
      WORDFLEET_RECIPE_FILE: ${WORDFLEET_RECIPE_FILE:-}
      WORDFLEET_WORD_LIST: ${WORDFLEET_WORD_LIST:-}
      WORDFLEET_INIT: ${WORDFLEET_INIT:-}
      WORDFLEET_SET: ${WORDFLEET_SET:-}
    volumes:
      # A mount cannot be conditional, so an unset variable mounts this file, which is never read.
      - &input-mount
        type: bind
        source: ${WORDFLEET_CORPUS:-./docker-compose.yml}
        target: /inputs/corpus
        read_only: true
        bind: {create_host_path: false}
      - <<: *input-mount
        source: ${WORDFLEET_RECIPE_FILE:-./docker-compose.yml}
        target: /inputs/recipe
      - <<: *input-mount
        source: ${WORDFLEET_WORD_LIST:-./docker-compose.yml}
        target: /inputs/word-list
      - <<: *input-mount
        source: ${WORDFLEET_INIT:-./docker-compose.yml}
        target: /inputs/init
      - authority:/fleet/authority
      - aggregator-keys:/fleet/aggregator-keys
      - order:/fleet/order
      - prometheus-settings:/fleet/prometheus-settings
      - prometheus-data:/fleet/prometheus-data
      - grafana-settings:/fleet/grafana-settings
      - pi1-keys:/fleet/pi1-keys
      - pi1-text:/fleet/pi1-text
      - pi2-keys:/fleet/pi2-keys
      - pi2-text:/fleet/pi2-text
      - pi3-keys:/fleet/pi3-keys
      - pi3-text:/fleet/pi3-text

  aggregator:
    <<: *after-setup
    extends: {file: *services, service: aggregator}
    image: ${COMPOSE_PROJECT_NAME}-server
    build: {<<: *build, dockerfile: server/Dockerfile}
    volumes: [aggregator-keys:/keys:ro, order:/order:ro, runs:/runs, cache:/cache]

  pi1:
    <<: *trainer
    build: {<<: *build, dockerfile: client/Dockerfile}
    volumes: [pi1-keys:/keys:ro, pi1-text:/text:ro, pi1-state:/state, pi1-status:/run/wordfleet]
  pi1-exporter:
    <<: *exporter
    volumes: [pi1-keys:/keys:ro, pi1-status:/run/wordfleet]

  pi2:
    <<: *trainer
    volumes: [pi2-keys:/keys:ro, pi2-text:/text:ro, pi2-state:/state, pi2-status:/run/wordfleet]
  pi2-exporter:
    <<: *exporter
    volumes: [pi2-keys:/keys:ro, pi2-status:/run/wordfleet]

  pi3:
    <<: *trainer
    volumes: [pi3-keys:/keys:ro, pi3-text:/text:ro, pi3-state:/state, pi3-status:/run/wordfleet]
  pi3-exporter:
    <<: *exporter
    volumes: [pi3-keys:/keys:ro, pi3-status:/run/wordfleet]

  # `nocopy` keeps an image's own files and owners out of a volume that `setup` prepares.
  prometheus:
    <<: *after-setup
    extends: {file: *services, service: prometheus}
    volumes: [prometheus-settings:/etc/wordfleet:ro, prometheus-data:/prometheus:nocopy]

  grafana:
    <<: *after-setup
    extends: {file: *services, service: grafana}
    ports: ["127.0.0.1:${WORDFLEET_PORT:-3000}:3000"]
    volumes: ["grafana-settings:/etc/grafana:ro,nocopy", grafana-data:/var/lib/grafana]

volumes:
  authority:
  aggregator-keys:
  order:
  runs:
  cache:
  prometheus-settings:
  prometheus-data:
  grafana-settings:
  grafana-data:
  pi1-keys:
  pi1-text:
  pi1-state:
  pi1-status: *status
  pi2-keys:
  pi2-text:
  pi2-state:
  pi2-status: *status
  pi3-keys:
  pi3-text:
  pi3-state:
  pi3-status: *status
