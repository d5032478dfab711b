# The nodes need: metrics_listen = {"0.0.0.0:9671"}
global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files:
  - raftbus-rules.yml

scrape_configs:
  # One job for each cluster, with a name that starts with "raftbus": the rules and the dashboard go by that.
  - job_name: raftbus
    metrics_path: /$metrics
    static_configs:
      - targets: ["bus1:9671", "bus2:9671", "bus3:9671"]
