global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  # Every API process reports the totals of the whole service, so scrape one address only.
  - job_name: probewise
    authorization: {credentials_file: /metrics-key/key}
    static_configs:
      - targets: ["api:8000"]
