# Example alerts. They expect every admin listener to be scraped under the job "roost".
groups:
  - name: roost
    rules:
      - alert: RoostDown
        expr: up{job="roost"} == 0
        for: 1m
        labels: { severity: page }
        annotations: { summary: "Prometheus cannot scrape this process." }
      - alert: RoostBackendDown
        expr: max(roost_backend_up) == 0
        for: 1m
        labels: { severity: page }
        annotations: { summary: "No process reaches the backend." }
      - alert: RoostBackendFull
        expr: max(roost_node_backend_full) == 1
        for: 1m
        labels: { severity: page }
        annotations: { summary: "The backend is full, so writes are refused." }
      - alert: RoostSlotsUnserved
        expr: max(roost_cluster_served_slots) < max(roost_cluster_slots)
        for: 1m
        labels: { severity: page }
        annotations: { summary: "Some users have no node." }
      - alert: RoostNodeUnreachable
        expr: roost_unreachable_nodes > 0
        for: 1m
        labels: { severity: page }
        annotations: { summary: "This router cannot reach a node that has users. Its log says why." }
      - alert: RoostAppDown
        expr: roost_app_up == 0
        for: 1m
        labels: { severity: page }
        annotations: { summary: "This host's app has no healthy worker. Its /readyz says why." }
      - alert: RoostReloadFailed
        expr: roost_reload_failed == 1
        for: 1m
        labels: { severity: ticket }
        annotations: { summary: "This process has refused its settings file, and may not start with it." }
      - alert: RoostNoLeader
        expr: max(roost_master_sync_leads) == 0 or absent(roost_master_sync_leads)
        for: 1m
        labels: { severity: page }
        annotations: { summary: "No master-sync leads, so a dead node's users would not move." }
      - alert: RoostFlushLate
        expr: max(roost_oldest_unflushed_seconds) > 5 * max(roost_flush_interval_seconds)
        for: 1m
        labels: { severity: ticket }
        annotations: { summary: "Writes have waited in the queue for five flush intervals." }
      - alert: RoostWritesBackingUp
        expr: roost_store_unshipped_bytes > 0.5 * roost_store_unshipped_limit_bytes
        for: 1m
        labels: { severity: page }
        annotations: { summary: "This node is halfway to refusing writes." }
      - alert: RoostErrors
        expr: sum(rate(roost_requests_total{status="5xx"}[5m])) > 0.01 * sum(rate(roost_requests_total[5m]))
        for: 2m
        labels: { severity: page }
        annotations: { summary: "Over 1% of requests fail." }
      - alert: RoostBidsMissed
        expr: sum(rate(roost_bid_requests_total{outcome=~"deadline|overload|unavailable|app"}[5m])) > 0.01 * sum(rate(roost_bid_requests_total[5m]))
        for: 2m
        labels: { severity: page }
        annotations: { summary: "Over 1% of bid requests miss their deadline or find no node." }
      - alert: RoostBidsSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(roost_request_duration_seconds_bucket{route="bid"}[5m]))) > 0.01
        for: 2m
        labels: { severity: ticket }
        annotations: { summary: "The p99 of bids is over 10 ms." }
      - alert: RoostWinsUnbilled
        expr: sum by (campaign) (increase(roost_wins_total[30m])) > 10 + 2 * sum by (campaign) (increase(roost_bills_total[30m]))
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "Most of this campaign's wins get no bill, and hold its budget and its caps. Put ${ROOST_BILL_URL} in its markup." }
      - alert: RoostTaskFailing
        expr: max by (task) (roost_task_failing) == 1 or max by (task) (roost_task_lag_seconds) > 300
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "This task fails, or is five minutes behind." }
      # A backfill's failures are there at the first scrape, so they show in no increase.
      - alert: RoostRecordsFailing
        expr: >-
          max by (task) (increase(roost_task_failed_records_total[15m])) > 0.01 * max by (task) (increase(roost_task_events_total[15m]))
          or max by (task) (roost_task_failed_records_total) > 0.1 * max by (task) (roost_task_events_total)
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "Many of this task's records fail. The topic set-aside has them, with the reasons." }
      - alert: RoostWorkerFailing
        expr: max by (worker) (roost_worker_failing) == 1
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "This worker fails, or runs nowhere." }
      - alert: RoostSubscriberBehind
        expr: max by (subscription) (roost_subscription_oldest_unacked_age_seconds) > 3600
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "A message has waited an hour for this subscription." }
      - alert: RoostSourceFailing
        expr: max by (topic, source) (roost_source_failing) == 1
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "This source cannot reach Kafka, or a partition is stuck. The node's log says why." }
      - alert: RoostSourceLosing
        expr: sum by (topic, source) (increase(roost_source_dropped_total[15m])) > 0
        labels: { severity: page }
        annotations: { summary: "Kafka has dropped messages before this source read them." }
      - alert: RoostRunningOutOfFiles
        expr: process_open_fds{job="roost"} > 0.8 * process_max_fds{job="roost"}
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "This process nears its limit of open files." }
