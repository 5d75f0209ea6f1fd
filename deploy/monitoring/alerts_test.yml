# Each alert is quiet for 20 minutes, and then gets its cause.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'chatweir_partitions{job="c"}', values: 2x60}
      - {series: 'chatweir_partitions_owned{job="c"}', values: 2x20 1x40}
    alert_rule_test:
      - {alertname: ChatweirPartitionUnowned, eval_time: 20m}
      - alertname: ChatweirPartitionUnowned
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: c, severity: critical}
            exp_annotations:
              summary: A partition has no owner, so its accounts get no answers. Run chatweir status.
  - interval: 1m
    input_series:
      - {series: 'chatweir_intake_paused{job="c",partition="0"}', values: 0x20 1x40}
    alert_rule_test:
      - {alertname: ChatweirIntakePaused, eval_time: 20m}
      - alertname: ChatweirIntakePaused
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: c, severity: critical, partition: "0"}
            exp_annotations:
              summary: The disk budget is used up, and publishers will be refused. Run chatweir doctor.
  - interval: 1m
    input_series:
      - {series: 'chatweir_outbox_oldest_seconds{job="c",channel="irc"}', values: 10x20 400x40}
    alert_rule_test:
      - {alertname: ChatweirRepliesDelayed, eval_time: 20m}
      - alertname: ChatweirRepliesDelayed
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: c, severity: critical, channel: irc}
            exp_annotations:
              summary: A reply has waited for over five minutes. Run chatweir status.
  - interval: 1m
    input_series:
      - {series: 'chatweir_outbox_deliveries{job="c",channel="irc",status="queued"}', values: 9x60}
      - {series: 'chatweir_outbox_deliveries{job="c",channel="irc",status="unknown"}', values: 0x20 1x40}
    alert_rule_test:
      - {alertname: ChatweirDeliveriesNeedAPerson, eval_time: 20m}
      - alertname: ChatweirDeliveriesNeedAPerson
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: c, severity: warning, channel: irc, status: unknown}
            exp_annotations:
              summary: Deliveries wait for a decision. Run chatweir outbox list with this status.
  - interval: 1m
    input_series:
      - {series: 'chatweir_away_seconds{job="c",kind="agent",name="helper",cause="failing"}', values: _x19 60+60x40}
    alert_rule_test:
      - {alertname: ChatweirAway, eval_time: 20m}
      - alertname: ChatweirAway
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: c, severity: critical, kind: agent, name: helper, cause: failing}
            exp_annotations:
              summary: An agent, account or hook has been away for two minutes, and its work waits. Run chatweir doctor.
  - interval: 1m
    input_series:
      - {series: 'chatweir_outbox_stalled_accounts{job="c",channel="irc",cause="paused"}', values: 1x60}
      - {series: 'chatweir_outbox_stalled_accounts{job="c",channel="irc",cause="failing"}', values: 0x20 1x40}
    alert_rule_test:
      - {alertname: ChatweirAccountCannotReceive, eval_time: 20m}
      - alertname: ChatweirAccountCannotReceive
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: c, severity: warning, channel: irc}
            exp_annotations:
              summary: A connector gets no messages from its platform. Run chatweir doctor.
  - interval: 1m
    input_series:
      - {series: 'chatweir_human_wait_seconds{job="c"}', values: 0x17 60+60x42}
    alert_rule_test:
      - {alertname: ChatweirCustomerWaiting, eval_time: 20m}
      - alertname: ChatweirCustomerWaiting
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: c, severity: warning}
            exp_annotations:
              summary: A conversation has waited five minutes for a person. Open the console's inbox.
  - interval: 1m
    input_series:
      - {series: 'chatweir_shortened_retention_seconds{job="c",partition="0",of="rows"}', values: 0x20 9000x40}
    alert_rule_test:
      - {alertname: ChatweirRetentionShortened, eval_time: 20m}
      - alertname: ChatweirRetentionShortened
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: c, severity: info, partition: "0", of: rows}
            exp_annotations:
              summary: For lack of room, less history is kept than is configured. Run chatweir status.
  - interval: 1m
    input_series:
      - {series: 'chatweir_events_total{job="c",event="done",admission="dispatch"}', values: 0+100x60}
      - {series: 'chatweir_events_total{job="c",event="error",admission="dispatch"}', values: 0x20 0+20x40}
    alert_rule_test:
      - {alertname: ChatweirRunsFailing, eval_time: 20m}
      - alertname: ChatweirRunsFailing
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: c, severity: warning}
            exp_annotations:
              summary: Over 5% of runs end in an error. Run chatweir inbound list.
  - interval: 1m
    input_series:
      - {series: 'chatweir_stage_lag{job="c",stage="ingest"}', values: 0x20 5000x40}
    alert_rule_test:
      - {alertname: ChatweirStageLagging, eval_time: 20m}
      - alertname: ChatweirStageLagging
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: c, severity: warning, stage: ingest}
            exp_annotations:
              summary: A stage has been behind its log for five minutes.
