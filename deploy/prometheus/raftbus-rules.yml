# Recording rules, which the dashboard needs, and alerts. tests/deploy/rules_test.yml tests each.
groups:
  # A partition's totals are replicated, and told by whichever node leads it. These follow them from node to node.
  - name: raftbus-totals
    rules:
      - record: partition:raftbus_messages_enqueued:total
        expr: max by (job, bus, entity, subscription, partition) (raftbus_messages_enqueued_total)
      - record: partition:raftbus_messages_delivered:total
        expr: max by (job, bus, entity, subscription, partition) (raftbus_messages_delivered_total)
      - record: partition:raftbus_messages_completed:total
        expr: max by (job, bus, entity, subscription, partition) (raftbus_messages_completed_total)
      - record: partition:raftbus_messages_dead_lettered:total
        expr: max by (job, bus, entity, subscription, partition) (raftbus_messages_dead_lettered_total)

  - name: raftbus-cluster
    rules:
      - alert: RaftbusUnavailable
        expr: max by (job) (raftbus_ready) == 0 or max by (job) (up{job=~"raftbus.*"}) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No node of {{ $labels.job }} is ready."
          description: "Bring a majority of the nodes back. `raftbus cluster status` says what each lacks."
      - alert: RaftbusNodeDown
        expr: up{job=~"raftbus.*"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          description: "Start it, or replace it. The loss of another may stop the cluster."
      - alert: RaftbusNodeNotReady
        expr: raftbus_ready == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} runs, but takes no clients."
          description: "It is drained, cut off, catching up or refilling. See `raftbus cluster status`."
      - alert: RaftbusNodeRestarting
        expr: changes(process_start_time_seconds{job=~"raftbus.*"}[15m]) > 3
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps restarting."
          description: "Look for level=fatal in its log."
      - alert: RaftbusPeerUnreachable
        expr: raftbus_peer_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not hear node {{ $labels.peer }}."
          description: "If that node runs, check the port and the certificates between the two."
      - alert: RaftbusGroupsLeaderless
        expr: raftbus_raft_replicas_leaderless > 0 and raftbus_ready == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} replicas on {{ $labels.instance }} have no leader."
          description: "Their entities take no requests. Bring back the nodes that hold their other replicas."
      - alert: RaftbusGroupsDegraded
        expr: sum by (job) (raftbus_raft_leaders_degraded) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} groups have a replica that is away or behind."
          description: "Stop no further node. See `raftbus cluster status`."
      - alert: RaftbusClockSkew
        expr: abs(raftbus_peer_clock_offset_seconds) > 5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The clocks of {{ $labels.instance }} and node {{ $labels.peer }} differ by {{ $value | humanizeDuration }}."
          description: "Fix their time service. The cluster outvotes one wrong clock, but not two."
      - alert: RaftbusRequestsTimingOut
        expr: sum by (job) (rate(raftbus_request_failures_total{cause="timeout"}[5m])) > 0
        labels: { severity: critical }
        annotations:
          summary: "Requests time out."
          description: "A group lacks a majority, or a disk stalls. See `raftbus cluster status`."
      - alert: RaftbusSendsSlow
        expr: histogram_quantile(0.99, sum by (job, le) (rate(raftbus_request_duration_seconds_bucket{operation="send"}[5m]))) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "One send in a hundred takes more than {{ $value | humanizeDuration }}."
          description: "Compare the nodes' sync times and CPU on the dashboard."
      - alert: RaftbusConnectionsNearLimit
        expr: raftbus_connections / raftbus_connections_limit > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanizePercentage }} of the connections that it takes."
          description: "Look for a client that leaks them, or raise max_connections."

  - name: raftbus-disks
    rules:
      - alert: RaftbusDiskFilling
        expr: raftbus_disk_available_bytes / raftbus_disk_size_bytes < 0.2
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The disk of {{ $labels.instance }} has {{ $value | humanizePercentage }} left."
          description: "Receive the largest backlogs, or enlarge the disk."
      - alert: RaftbusDiskFull
        expr: raftbus_disk_full == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The disk of {{ $labels.instance }} is so full that sends are refused."
          description: "Receiving goes on: empty the largest backlogs, or enlarge the disk."
      - alert: RaftbusDataDamaged
        expr: increase(raftbus_repair_damaged_packs_total[1h]) + increase(raftbus_repair_condemned_replicas_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has found damaged data."
          description: "It repairs that from its peers. Check its disk, and see `raftbus cluster status`."
      - alert: RaftbusReplicasDiffer
        expr: increase(raftbus_scrub_mismatches_total[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: "The scrub on {{ $labels.instance }} has found replicas that differ."
          description: "Run `raftbus cluster verify`, and check the memory and disks of the nodes that it names."

  - name: raftbus-certificates
    rules:
      - alert: RaftbusCertificateDue
        expr: raftbus_certificate_due_timestamp_seconds < time()
        labels: { severity: warning }
        annotations:
          summary: "A certificate of {{ $labels.instance }} is due for renewal."
          description: "`raftbus cluster status` says which, and how to renew it."
      - alert: RaftbusCertificateExpiring
        expr: raftbus_certificate_expiry_timestamp_seconds - time() < 3 * 86400
        labels: { severity: critical }
        annotations:
          summary: "A certificate of {{ $labels.instance }} expires in {{ $value | humanizeDuration }}."
          description: "Renew it now: without it, clients or peers cannot connect."
      - alert: RaftbusCertificateFilesRefused
        expr: raftbus_certificate_files_refused == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot use its new certificate files."
          description: "It keeps the old ones until it restarts. Its log has the cause."

  - name: raftbus-geo
    rules:
      - alert: RaftbusGeoSendsStopped
        expr: >
          min by (job, bus) (raftbus_geo_other_side_away_seconds and raftbus_geo_primary == 1)
          > min by (job, bus) (raftbus_geo_lag_cap_seconds)
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.bus }} takes no messages, because its secondary region is away."
          description: "Bring it back, or run `raftbus geo suspend` to go on without it."
      - alert: RaftbusGeoLagging
        expr: >
          max by (job, bus) (raftbus_geo_lag_seconds) > clamp_min(min by (job, bus) (raftbus_geo_lag_cap_seconds) / 2, 1)
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "The secondary region of {{ $labels.bus }} is {{ $value | humanizeDuration }} behind."
          description: "At the lag cap senders are held back. See `raftbus geo status`, the link and the secondary's disks."
      - alert: RaftbusGeoUnprotected
        expr: max by (job, bus) (raftbus_geo_steady) == 0 or min by (job, bus) (raftbus_geo_other_side_away_seconds) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The pairing of {{ $labels.bus }} is suspended, copying or cut."
          description: "A forced promotion would lack more than its mode promises. See `raftbus geo status`."

  - name: raftbus-namespaces
    rules:
      - alert: RaftbusNamespaceAlmostFull
        expr: >
          sum by (job, bus) (max by (job, bus, entity, partition) (raftbus_entity_size_bytes))
          / max by (job, bus) (raftbus_namespace_storage_limit_bytes > 0) > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.bus }} has used {{ $value | humanizePercentage }} of its storage."
          description: "Receive or purge its messages, or raise its --max-storage-mb."
      - alert: RaftbusNamespaceRefusing
        expr: sum by (job, bus, cause) (rate(raftbus_namespace_refusals_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.bus }} keeps meeting a limit: {{ $labels.cause }}."
          description: "Slow its clients down, or give it more with `raftbus namespace update`."
      - alert: RaftbusUnitsOverbooked
        expr: max by (job) (raftbus_messaging_units_reserved) > max by (job) (raftbus_messaging_units)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Namespaces hold more messaging units than {{ $labels.job }} has."
          description: "Add a node, or lower a namespace's --messaging-units."
      - alert: RaftbusIssuerUnreachable
        expr: sum by (job, instance, issuer) (rate(raftbus_issuer_fetches_total{outcome="failed"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot fetch the signing keys of {{ $labels.issuer }}."
          description: "Tokens that are signed with a new key will fail. `raftbus cluster status` has the cause."
      - alert: RaftbusWebhookFailing
        expr: sum by (job, bus, event_subscription) (rate(raftbus_event_failures_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The webhook {{ $labels.event_subscription }} of {{ $labels.bus }} does not take its events."
          description: "`raftbus event-subscription list` has the cause."

  - name: raftbus-entities
    rules:
      - alert: RaftbusEntityAlmostFull
        expr: max by (job, bus, entity) (raftbus_entity_size_bytes / raftbus_entity_limit_bytes) > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.bus }}/{{ $labels.entity }} is {{ $value | humanizePercentage }} full."
          description: "Receive its messages, dead letters included, or raise its --max-size-mb."
      - alert: RaftbusMessagesWaiting
        expr: max by (job, bus, entity, subscription) (raftbus_oldest_message_age_seconds) > 3600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A message has waited in {{ $labels.bus }}/{{ $labels.entity }}{{ with $labels.subscription }}/{{ . }}{{ end }} for {{ $value | humanizeDuration }}."
          description: "Its receivers are down or too slow."
      - alert: RaftbusMessagesDeadLettered
        expr: sum by (job, bus, entity, subscription) (increase(partition:raftbus_messages_dead_lettered:total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Messages of {{ $labels.bus }}/{{ $labels.entity }}{{ with $labels.subscription }}/{{ . }}{{ end }} are being dead-lettered."
          description: "`raftbus queue count` or `subscription count` gives their reasons."
