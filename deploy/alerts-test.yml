# promtool test rules alerts-test.yml
# Each case is healthy for ten minutes, and then is not.
rule_files: [alerts.yml]
tests:
  - input_series:
      - { series: 'up{job="roost"}', values: 1x9 0x9 }
    interval: 1m
    alert_rule_test:
      - { eval_time: 9m, alertname: RoostDown, exp_alerts: [] }
      - eval_time: 18m
        alertname: RoostDown
        exp_alerts:
          - exp_labels: { severity: page, job: roost }
            exp_annotations: { summary: "Prometheus cannot scrape this process." }
  - input_series:
      - { series: 'roost_backend_up', values: 1x9 0x9 }
    interval: 1m
    alert_rule_test:
      - { eval_time: 9m, alertname: RoostBackendDown, exp_alerts: [] }
      - eval_time: 18m
        alertname: RoostBackendDown
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: "No process reaches the backend." }
  - input_series:
      - { series: 'roost_node_backend_full', values: 0x9 1x9 }
    interval: 1m
    alert_rule_test:
      - { eval_time: 9m, alertname: RoostBackendFull, exp_alerts: [] }
      - eval_time: 18m
        alertname: RoostBackendFull
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: "The backend is full, so writes are refused." }
  - input_series:
      - { series: 'roost_cluster_served_slots', values: 256x9 200x9 }
      - { series: 'roost_cluster_slots', values: 256x19 }
    interval: 1m
    alert_rule_test:
      - { eval_time: 9m, alertname: RoostSlotsUnserved, exp_alerts: [] }
      - eval_time: 18m
        alertname: RoostSlotsUnserved
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: "Some users have no node." }
  - input_series:
      - { series: 'roost_unreachable_nodes', values: 0x9 1x9 }
    interval: 1m
    alert_rule_test:
      - { eval_time: 9m, alertname: RoostNodeUnreachable, exp_alerts: [] }
      - eval_time: 18m
        alertname: RoostNodeUnreachable
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: "This router cannot reach a node that has users. Its log says why." }
  - input_series:
      - { series: 'roost_master_sync_leads', values: 1x9 0x9 }
    interval: 1m
    alert_rule_test:
      - { eval_time: 9m, alertname: RoostNoLeader, exp_alerts: [] }
      - eval_time: 18m
        alertname: RoostNoLeader
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: "No master-sync leads, so a dead node's users would not move." }
  - input_series:
      - { series: 'roost_oldest_unflushed_seconds', values: 60x9 400x9 }
      - { series: 'roost_flush_interval_seconds', values: 60x19 }
    interval: 1m
    alert_rule_test:
      - { eval_time: 9m, alertname: RoostFlushLate, exp_alerts: [] }
      - eval_time: 18m
        alertname: RoostFlushLate
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations: { summary: "Writes have waited in the queue for five flush intervals." }
  - input_series:
      - { series: 'roost_store_unshipped_bytes{node="a"}', values: 1x9 60x9 }
      - { series: 'roost_store_unshipped_limit_bytes{node="a"}', values: 100x19 }
    interval: 1m
    alert_rule_test:
      - { eval_time: 9m, alertname: RoostWritesBackingUp, exp_alerts: [] }
      - eval_time: 18m
        alertname: RoostWritesBackingUp
        exp_alerts:
          - exp_labels: { severity: page, node: a }
            exp_annotations: { summary: "This node is halfway to refusing writes." }
  - input_series:
      - { series: 'roost_requests_total{status="5xx"}', values: 0+1x9 100+100x9 }
      - { series: 'roost_requests_total{status="2xx"}', values: 0+1000x19 }
    interval: 1m
    alert_rule_test:
      - { eval_time: 9m, alertname: RoostErrors, exp_alerts: [] }
      - eval_time: 18m
        alertname: RoostErrors
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: "Over 1% of requests fail." }
  - input_series:
      - { series: 'roost_bid_requests_total{outcome="deadline"}', values: 0+1x9 100+100x9 }
      - { series: 'roost_bid_requests_total{outcome="bid"}', values: 0+1000x19 }
    interval: 1m
    alert_rule_test:
      - { eval_time: 9m, alertname: RoostBidsMissed, exp_alerts: [] }
      - eval_time: 18m
        alertname: RoostBidsMissed
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: "Over 1% of bid requests miss their deadline or find no node." }
  - input_series:
      - { series: 'roost_request_duration_seconds_bucket{route="bid",le="0.01"}', values: 0+1000x9 9900+900x9 }
      - { series: 'roost_request_duration_seconds_bucket{route="bid",le="0.025"}', values: 0+1000x19 }
      - { series: 'roost_request_duration_seconds_bucket{route="bid",le="+Inf"}', values: 0+1000x19 }
    interval: 1m
    alert_rule_test:
      - { eval_time: 9m, alertname: RoostBidsSlow, exp_alerts: [] }
      - eval_time: 18m
        alertname: RoostBidsSlow
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations: { summary: "The p99 of bids is over 10 ms." }
  - input_series:
      - { series: 'roost_wins_total{campaign="film"}', values: 0+10x49 }
      - { series: 'roost_bills_total{campaign="film"}', values: 0+9x9 81x39 }
      - { series: 'roost_wins_total{campaign="banner"}', values: 0+1000x49 }
      - { series: 'roost_bills_total{campaign="banner"}', values: 0+900x49 }
    interval: 1m
    alert_rule_test:
      - { eval_time: 9m, alertname: RoostWinsUnbilled, exp_alerts: [] }
      - eval_time: 30m
        alertname: RoostWinsUnbilled
        exp_alerts:
          - exp_labels: { severity: ticket, campaign: film }
            exp_annotations: { summary: "Most of this campaign's wins get no bill, and hold its budget and its caps. Put ${ROOST_BILL_URL} in its markup." }
  - input_series:
      - { series: 'roost_task_failing{task="T"}', values: 0x9 1x9 }
    interval: 1m
    alert_rule_test:
      - { eval_time: 9m, alertname: RoostTaskFailing, exp_alerts: [] }
      - eval_time: 18m
        alertname: RoostTaskFailing
        exp_alerts:
          - exp_labels: { severity: ticket, task: T }
            exp_annotations: { summary: "This task fails, or is five minutes behind." }
  - input_series:
      - { series: 'roost_task_events_total{task="backfilled"}', values: 54x20 }
      - { series: 'roost_task_failed_records_total{task="backfilled"}', values: 50x20 }
      - { series: 'roost_task_events_total{task="broken"}', values: 1000000+100x20 }
      - { series: 'roost_task_failed_records_total{task="broken"}', values: 0+50x20 }
      - { series: 'roost_task_events_total{task="sound"}', values: 1000+1000x20 }
      - { series: 'roost_task_failed_records_total{task="sound"}', values: 0+1x20 }
    interval: 1m
    alert_rule_test:
      - eval_time: 10m
        alertname: RoostRecordsFailing
        exp_alerts:
          - exp_labels: { severity: ticket, task: backfilled }
            exp_annotations: { summary: "Many of this task's records fail. The topic set-aside has them, with the reasons." }
          - exp_labels: { severity: ticket, task: broken }
            exp_annotations: { summary: "Many of this task's records fail. The topic set-aside has them, with the reasons." }
  - input_series:
      - { series: 'roost_worker_failing{worker="w"}', values: 0x9 1x9 }
    interval: 1m
    alert_rule_test:
      - { eval_time: 9m, alertname: RoostWorkerFailing, exp_alerts: [] }
      - eval_time: 18m
        alertname: RoostWorkerFailing
        exp_alerts:
          - exp_labels: { severity: ticket, worker: w }
            exp_annotations: { summary: "This worker fails, or runs nowhere." }
  - input_series:
      - { series: 'roost_subscription_oldest_unacked_age_seconds{subscription="s"}', values: 5x9 4000x9 }
    interval: 1m
    alert_rule_test:
      - { eval_time: 9m, alertname: RoostSubscriberBehind, exp_alerts: [] }
      - eval_time: 18m
        alertname: RoostSubscriberBehind
        exp_alerts:
          - exp_labels: { severity: ticket, subscription: s }
            exp_annotations: { summary: "A message has waited an hour for this subscription." }
  - input_series:
      - { series: 'process_open_fds{job="roost"}', values: 10x9 900x9 }
      - { series: 'process_max_fds{job="roost"}', values: 1000x19 }
    interval: 1m
    alert_rule_test:
      - { eval_time: 9m, alertname: RoostRunningOutOfFiles, exp_alerts: [] }
      - eval_time: 18m
        alertname: RoostRunningOutOfFiles
        exp_alerts:
          - exp_labels: { severity: ticket, job: roost }
            exp_annotations: { summary: "This process nears its limit of open files." }
  - input_series:
      - { series: 'roost_app_up', values: 1x9 0x9 }
    interval: 1m
    alert_rule_test:
      - { eval_time: 9m, alertname: RoostAppDown, exp_alerts: [] }
      - eval_time: 18m
        alertname: RoostAppDown
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: "This host's app has no healthy worker. Its /readyz says why." }
  - input_series:
      - { series: 'roost_reload_failed', values: 0x9 1x9 }
    interval: 1m
    alert_rule_test:
      - { eval_time: 9m, alertname: RoostReloadFailed, exp_alerts: [] }
      - eval_time: 18m
        alertname: RoostReloadFailed
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations: { summary: "This process has refused its settings file, and may not start with it." }
  - input_series:
      - { series: 'roost_source_failing{topic="t",source="k"}', values: 0x9 1x9 }
      - { series: 'roost_source_dropped_total{topic="t",source="k"}', values: 0x9 5x9 }
    interval: 1m
    alert_rule_test:
      - { eval_time: 9m, alertname: RoostSourceFailing, exp_alerts: [] }
      - { eval_time: 9m, alertname: RoostSourceLosing, exp_alerts: [] }
      - eval_time: 18m
        alertname: RoostSourceFailing
        exp_alerts:
          - exp_labels: { severity: ticket, topic: t, source: k }
            exp_annotations: { summary: "This source cannot reach Kafka, or a partition is stuck. The node's log says why." }
      - eval_time: 18m
        alertname: RoostSourceLosing
        exp_alerts:
          - exp_labels: { severity: page, topic: t, source: k }
            exp_annotations: { summary: "Kafka has dropped messages before this source read them." }
