# Prometheus alert rules for chatweir. alerts_test.yml checks them: promtool test rules alerts_test.yml
groups:
  - name: chatweir
    rules:
      - alert: ChatweirPartitionUnowned
        expr: sum by (job) (chatweir_partitions_owned) < max by (job) (chatweir_partitions)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A partition has no owner, so its accounts get no answers. Run chatweir status.
      - alert: ChatweirIntakePaused
        expr: max by (job, partition) (chatweir_intake_paused) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The disk budget is used up, and publishers will be refused. Run chatweir doctor.
      - alert: ChatweirRepliesDelayed
        expr: max by (job, channel) (chatweir_outbox_oldest_seconds) > 300
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A reply has waited for over five minutes. Run chatweir status.
      - alert: ChatweirDeliveriesNeedAPerson
        expr: sum by (job, channel, status) (chatweir_outbox_deliveries{status=~"failed|partial_failed|unknown|held"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Deliveries wait for a decision. Run chatweir outbox list with this status.
      - alert: ChatweirAway
        expr: max by (job, kind, name, cause) (chatweir_away_seconds) > 120
        labels: {severity: critical}
        annotations:
          summary: An agent, account or hook has been away for two minutes, and its work waits. Run chatweir doctor.
      - alert: ChatweirAccountCannotReceive
        expr: sum by (job, channel) (chatweir_outbox_stalled_accounts{cause="failing"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A connector gets no messages from its platform. Run chatweir doctor.
      - alert: ChatweirCustomerWaiting
        expr: max by (job) (chatweir_human_wait_seconds) > 300
        labels: {severity: warning}
        annotations:
          summary: A conversation has waited five minutes for a person. Open the console's inbox.
      - alert: ChatweirRetentionShortened
        expr: max by (job, partition, of) (chatweir_shortened_retention_seconds) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: For lack of room, less history is kept than is configured. Run chatweir status.
      - alert: ChatweirRunsFailing
        expr: >
          sum by (job) (rate(chatweir_events_total{event="error"}[5m]))
          / sum by (job) (rate(chatweir_events_total{admission="dispatch"}[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of runs end in an error. Run chatweir inbound list.
      - alert: ChatweirStageLagging
        expr: min_over_time(chatweir_stage_lag[5m]) > 1000
        labels: {severity: warning}
        annotations:
          summary: A stage has been behind its log for five minutes.
