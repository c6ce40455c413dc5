//! `GET /metrics`. A part that does not answer is left out, as a scrape matters most in an outage.

use std::time::Duration;

use futures_util::future::OptionFuture;
use roost_http::response;
use roost_metrics::{Exposition, Monitored, ProcessUsage};
use roost_streams_model::workers::{WorkerReport, WorkerState};
use tokio::time::timeout;

use crate::cluster::ClusterView;
use crate::process::RouterFigures;
use crate::tasks::{State, TaskView};
use crate::{Answer, Console};

/// This is well within Prometheus's default timeout of 10 s.
const MAX_WAIT: Duration = Duration::from_secs(4);

impl Console {
    pub(crate) async fn metrics(&self) -> Answer {
        let mut metrics = Exposition::default();
        let unreachable = self.process.router.as_ref().map(|_| self.count_unreachable_owners());
        let (is_ready, unreachable, ()) = tokio::join!(
            within_time(self.check_readiness()),
            OptionFuture::from(unreachable),
            self.measure_cluster(&mut metrics),
        );
        if let Some(count) = unreachable {
            let help = "Nodes with slots that do not answer this router.";
            metrics.gauge("roost_unreachable_nodes", help, &[], count);
        }
        metrics.gauge("roost_ready", "1 while it can serve.", &[], u8::from(is_ready.is_some()));
        let labels = [("version", env!("CARGO_PKG_VERSION")), ("role", self.process.role)];
        metrics.gauge("roost_build_info", "What runs here.", &labels, 1);
        if let Ok(usage) = ProcessUsage::of(std::process::id()) {
            usage.measure(&mut metrics);
        }
        self.process.router.iter().for_each(|router| measure_router(router, &mut metrics));
        self.process.parts.iter().for_each(|part| part.measure(&mut metrics));
        Ok(response("text/plain; version=0.0.4; charset=utf-8", metrics.into_text()))
    }

    async fn measure_cluster(&self, metrics: &mut Exposition) {
        if !self.process.speaks_for_cluster {
            return;
        }
        let (cluster, topics, tasks, workers) = tokio::join!(
            within_time(self.view_cluster()),
            within_time(self.pubsub.report()),
            within_time(self.task_list()),
            timeout(MAX_WAIT, self.survey_workers(0)),
        );
        let is_up = cluster.as_ref().is_some_and(|view| view.master_answers);
        metrics.gauge("roost_backend_up", "1 if the backend answered.", &[], u8::from(is_up));
        cluster.iter().for_each(|view| measure_slots_and_queue(view, metrics));
        topics.iter().for_each(|report| report.measure(metrics));
        tasks.iter().flat_map(|it| &it.tasks).for_each(|task| measure_task(task, metrics));
        workers.iter().flat_map(|it| &it.workers).for_each(|it| measure_worker(it, metrics));
    }
}

async fn within_time<T, E>(asking: impl Future<Output = Result<T, E>>) -> Option<T> {
    timeout(MAX_WAIT, asking).await.ok()?.ok()
}

fn seconds(ms: u64) -> f64 {
    ms as f64 / 1e3
}

fn measure_router(router: &RouterFigures, metrics: &mut Exposition) {
    router.traffic.measure(metrics);
    let open = (router.open_connections)();
    metrics.gauge("roost_router_connections", "Open connections.", &[], open);
    for (outcome, count) in router.bids.counts() {
        // A request that is context-only has one of the other outcomes too.
        if outcome == "context_only" {
            metrics.counter("roost_context_only_bid_requests_total", "Opted out.", &[], count);
        } else {
            let labels = [("outcome", outcome)];
            metrics.counter("roost_bid_requests_total", "Bid requests.", &labels, count);
        }
    }
}

fn measure_slots_and_queue(view: &ClusterView, metrics: &mut Exposition) {
    let serving = view.nodes.iter().filter(|node| node.state == "serving").count();
    for (name, help, value) in [
        ("roost_cluster_slots", "All slots.", view.slots),
        ("roost_cluster_served_slots", "Slots that a node serves.", view.served),
        ("roost_cluster_moving_slots", "Slots that are changing owner.", view.moving),
        ("roost_cluster_serving_nodes", "Nodes that take slots.", serving),
    ] {
        metrics.gauge(name, help, &[], value);
    }
    metrics.gauge("roost_queue_keys", "Keys that wait for the flush.", &[], view.queue_depth);
    let every = seconds(view.flush_every_ms);
    metrics.gauge("roost_flush_interval_seconds", "The setting flush_every.", &[], every);
    let Some(flush) = view.last_flush else { return };
    let oldest_ms = view.oldest_unflushed_ms.unwrap_or(0);
    for (name, help, ms) in [
        ("roost_oldest_unflushed_seconds", "No write has waited longer.", oldest_ms),
        ("roost_flush_timestamp_seconds", "When the last flush ended.", flush.finished_at_ms),
        ("roost_flush_duration_seconds", "How long it took.", flush.duration_ms),
    ] {
        metrics.gauge(name, help, &[], seconds(ms));
    }
    metrics.counter("roost_flushed_keys_total", "Writes to the master.", &[], flush.written_total);
}

fn measure_task(task: &TaskView, metrics: &mut Exposition) {
    let of = &[("task", task.name.as_str())];
    let fails = u8::from(matches!(task.state, State::Failing | State::Waiting));
    metrics.gauge("roost_task_failing", "1 while it fails or runs nowhere.", of, fails);
    metrics.gauge("roost_task_lag_seconds", "How far behind it is.", of, seconds(task.lag_ms));
    metrics.gauge("roost_task_memory_bytes", "Its state.", of, task.memory_bytes);
    metrics.counter("roost_task_events_total", "Events taken.", of, task.events);
    metrics.counter("roost_task_late_events_total", "Events that came too late.", of, task.late);
    metrics.counter("roost_task_failed_records_total", "Records set aside.", of, task.failed);
    for feature in &task.features {
        let of = &[("task", task.name.as_str()), ("feature", feature.name.as_str())];
        if let Some(age_ms) = feature.age_ms {
            metrics.gauge(
                "roost_feature_age_seconds",
                "The age of its newest event.",
                of,
                seconds(age_ms),
            );
        }
        if let Some(share) = feature.null_share {
            metrics.gauge(
                "roost_feature_null_ratio",
                "The share of nulls in its values.",
                of,
                share,
            );
        }
    }
}

fn measure_worker(worker: &WorkerReport, metrics: &mut Exposition) {
    let of = &[("worker", worker.name.as_str())];
    let fails = u8::from(matches!(worker.state, WorkerState::Failing | WorkerState::Waiting));
    metrics.gauge("roost_worker_failing", "1 while it fails or runs nowhere.", of, fails);
    metrics.gauge("roost_worker_lag_seconds", "How far behind it is.", of, seconds(worker.lag_ms));
    metrics.counter("roost_worker_results_total", "Rows handed to it.", of, worker.results);
    metrics.counter("roost_worker_restarts_total", "Restarts of its script.", of, worker.restarts);
}
