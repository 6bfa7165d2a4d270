# Expects two sibling directories: `keys` (the scraper's identity) and `targets` (the Pis' addresses).
global:
  scrape_interval: 5s
  scrape_timeout: 4s
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: aggregator
    scheme: https
    tls_config:
      ca_file: ../keys/authority.pem
      cert_file: ../keys/certificate.pem
      key_file: ../keys/key.pem
      server_name: aggregator.wordfleet.invalid
    static_configs:
      - targets: ["aggregator:9102"]

  - job_name: pi
    scheme: https
    tls_config:
      ca_file: ../keys/authority.pem
      cert_file: ../keys/certificate.pem
      key_file: ../keys/key.pem
      server_name: device.wordfleet.invalid
    follow_redirects: false
    sample_limit: 500
    file_sd_configs:
      - files: ["../targets/*.json"]
        refresh_interval: 10s  # File events don't always reach Docker Desktop's VM.
    relabel_configs:
      # A Pi that changes its address keeps its history.
      - source_labels: [pi]
        target_label: instance
