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
      - alert: ChatweirAccountStalled
        expr: sum by (job, channel, cause) (chatweir_outbox_stalled_accounts{cause!="paused"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A connector is absent or can't receive, or its platform refuses the account. Run chatweir doctor.
      - alert: ChatweirAgentAbsent
        expr: max by (job, agent) (chatweir_agent_absent) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: An agent doesn't answer, and its messages are waiting.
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
