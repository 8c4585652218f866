# For the Prometheus in compose.yaml.
global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - /etc/prometheus/alerts.yml

scrape_configs:
  - job_name: anytimerec
    authorization:
      credentials_file: /keys/operator
    static_configs:
      - targets: ["anytimerec:8080"]
