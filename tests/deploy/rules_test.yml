# For `promtool test rules`. In each story all is well for half an hour, and then one thing is not.
rule_files: [../../deploy/prometheus/raftbus-rules.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - { series: 'raftbus_ready{job="raftbus", instance="bus1"}', values: 1x30 0x60 }
      - { series: 'raftbus_ready{job="raftbus", instance="bus2"}', values: 0x91 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusUnavailable"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusUnavailable", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'up{job="raftbus", instance="bus1"}', values: 1x30 0x60 }
      - { series: 'up{job="raftbus", instance="bus2"}', values: 1x91 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusNodeDown"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusNodeDown", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'raftbus_ready{job="raftbus", instance="bus1"}', values: 1x30 0x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusNodeNotReady"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusNodeNotReady", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'process_start_time_seconds{job="raftbus", instance="bus1"}', values: 0x30 0+60x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusNodeRestarting"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusNodeRestarting", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'raftbus_peer_up{job="raftbus", instance="bus1", peer="2"}', values: 1x30 0x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusPeerUnreachable"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusPeerUnreachable", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'raftbus_raft_replicas_leaderless{job="raftbus", instance="bus1"}', values: 0x30 3x60 }
      - { series: 'raftbus_ready{job="raftbus", instance="bus1"}', values: 1x91 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusGroupsLeaderless"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusGroupsLeaderless", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'raftbus_raft_leaders_degraded{job="raftbus", instance="bus1"}', values: 0x30 3x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusGroupsDegraded"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusGroupsDegraded", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'raftbus_peer_clock_offset_seconds{job="raftbus", instance="bus1", peer="2"}', values: 0x30 -9x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusClockSkew"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusClockSkew", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'raftbus_request_failures_total{job="raftbus", instance="bus1", cause="timeout"}', values: 0x30 0+1x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusRequestsTimingOut"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusRequestsTimingOut", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'raftbus_request_duration_seconds_bucket{job="raftbus", instance="bus1", operation="send", le="0.256"}', values: 0+10x30 300x60 }
      - { series: 'raftbus_request_duration_seconds_bucket{job="raftbus", instance="bus1", operation="send", le="1.024"}', values: 0+10x91 }
      - { series: 'raftbus_request_duration_seconds_bucket{job="raftbus", instance="bus1", operation="send", le="+Inf"}', values: 0+10x91 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusSendsSlow"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusSendsSlow", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'raftbus_connections{job="raftbus", instance="bus1"}', values: 10x30 95x60 }
      - { series: 'raftbus_connections_limit{job="raftbus", instance="bus1"}', values: 100x91 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusConnectionsNearLimit"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusConnectionsNearLimit", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'raftbus_disk_available_bytes{job="raftbus", instance="bus1"}', values: 50x30 15x60 }
      - { series: 'raftbus_disk_size_bytes{job="raftbus", instance="bus1"}', values: 100x91 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusDiskFilling"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusDiskFilling", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'raftbus_disk_full{job="raftbus", instance="bus1"}', values: 0x30 1x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusDiskFull"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusDiskFull", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'raftbus_repair_damaged_packs_total{job="raftbus", instance="bus1"}', values: 0x30 1x60 }
      - { series: 'raftbus_repair_condemned_replicas_total{job="raftbus", instance="bus1"}', values: 0x91 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusDataDamaged"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusDataDamaged", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'raftbus_scrub_mismatches_total{job="raftbus", instance="bus1"}', values: 0x30 1x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusReplicasDiffer"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusReplicasDiffer", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'raftbus_certificate_due_timestamp_seconds{job="raftbus", instance="bus1"}', values: 1830x91 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusCertificateDue"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusCertificateDue", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'raftbus_certificate_expiry_timestamp_seconds{job="raftbus", instance="bus1"}', values: 261030x91 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusCertificateExpiring"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusCertificateExpiring", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'raftbus_certificate_files_refused{job="raftbus", instance="bus1"}', values: 0x30 1x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusCertificateFilesRefused"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusCertificateFilesRefused", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'raftbus_entity_size_bytes{job="raftbus", instance="bus1", bus="shop", entity="orders", partition="0"}', values: 10x30 90x60 }
      - { series: 'raftbus_entity_limit_bytes{job="raftbus", instance="bus1", bus="shop", entity="orders", partition="0"}', values: 100x91 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusEntityAlmostFull"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusEntityAlmostFull", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'raftbus_oldest_message_age_seconds{job="raftbus", instance="bus1", bus="shop", entity="orders", partition="0"}', values: 1x30 4000x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusMessagesWaiting"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusMessagesWaiting", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'raftbus_messages_dead_lettered_total{job="raftbus", instance="bus1", bus="shop", entity="orders", partition="0"}', values: 0x30 0+1x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusMessagesDeadLettered"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusMessagesDeadLettered", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'raftbus_geo_primary{job="raftbus", instance="bus1", bus="shop"}', values: 1x91 }
      - { series: 'raftbus_geo_lag_cap_seconds{job="raftbus", instance="bus1", bus="shop"}', values: 300x91 }
      - { series: 'raftbus_geo_other_side_away_seconds{job="raftbus", instance="bus1", bus="shop"}', values: 0x27 0+60x63 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusGeoSendsStopped"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusGeoSendsStopped", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'raftbus_geo_lag_cap_seconds{job="raftbus", instance="bus1", bus="shop"}', values: 300x91 }
      - { series: 'raftbus_geo_lag_seconds{job="raftbus", instance="bus1", bus="shop"}', values: 100x30 200x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusGeoLagging"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusGeoLagging", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'raftbus_geo_steady{job="raftbus", instance="bus1", bus="shop"}', values: 1x30 0x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusGeoUnprotected"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusGeoUnprotected", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'raftbus_namespace_storage_limit_bytes{job="raftbus", instance="bus1", bus="shop"}', values: 100x91 }
      - { series: 'raftbus_entity_size_bytes{job="raftbus", instance="bus1", bus="shop", entity="a"}', values: 45x91 }
      - { series: 'raftbus_entity_size_bytes{job="raftbus", instance="bus1", bus="shop", entity="b"}', values: 5x30 45x60 }
      - { series: 'raftbus_namespace_storage_limit_bytes{job="raftbus", instance="bus1", bus="free"}', values: 0x91 }
      - { series: 'raftbus_entity_size_bytes{job="raftbus", instance="bus1", bus="free", entity="a"}', values: 45x91 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusNamespaceAlmostFull"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusNamespaceAlmostFull", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'raftbus_namespace_refusals_total{job="raftbus", instance="bus1", bus="shop", cause="busy"}', values: 0x30 0+1x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusNamespaceRefusing"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusNamespaceRefusing", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'raftbus_messaging_units_reserved{job="raftbus", instance="bus1"}', values: 16x91 }
      - { series: 'raftbus_messaging_units{job="raftbus", instance="bus1"}', values: 16x30 12x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusUnitsOverbooked"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusUnitsOverbooked", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'raftbus_issuer_fetches_total{job="raftbus", instance="bus1", issuer="corp", outcome="done"}', values: 0+1x30 30x60 }
      - { series: 'raftbus_issuer_fetches_total{job="raftbus", instance="bus1", issuer="corp", outcome="failed"}', values: 0x30 0+2x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusIssuerUnreachable"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusIssuerUnreachable", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'raftbus_event_failures_total{job="raftbus", instance="bus1", bus="shop", event_subscription="wake"}', values: 0x30 0+1x60 }
    promql_expr_test:
      - { eval_time: 30m, expr: 'ALERTS{alertname="RaftbusWebhookFailing"}' }
      - eval_time: 50m
        expr: count(ALERTS{alertname="RaftbusWebhookFailing", alertstate="firing"})
        exp_samples: [{ value: 1 }]

  # The leader moves away and back while a message a minute is dead-lettered. None counts twice.
  - interval: 1m
    input_series:
      - series: 'raftbus_messages_dead_lettered_total{job="raftbus", instance="bus1", bus="shop", entity="t", subscription="s", partition="0"}'
        values: 0+1x9 stale _x4 15+1x9
      - series: 'raftbus_messages_dead_lettered_total{job="raftbus", instance="bus2", bus="shop", entity="t", subscription="s", partition="0"}'
        values: _x10 10+1x4 stale
    promql_expr_test:
      - eval_time: 20m
        expr: round(sum(increase(partition:raftbus_messages_dead_lettered:total[15m])))
        exp_samples: [{ value: 15 }]
    alert_rule_test:
      - eval_time: 20m
        alertname: RaftbusMessagesDeadLettered
        exp_alerts:
          - exp_labels: { severity: warning, job: raftbus, bus: shop, entity: t, subscription: s }
            exp_annotations:
              summary: Messages of shop/t/s are being dead-lettered.
              description: "`raftbus queue count` or `subscription count` gives their reasons."
