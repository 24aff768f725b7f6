global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: settled
    static_configs:
      - targets: ["settled:7070"]
        labels: {space: settled}
  - job_name: kafka-exporter
    static_configs:
      - targets: ["kafka-exporter:9308"]
