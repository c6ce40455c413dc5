//! The routes that a job calls. `SubscriptionReader.java` is the other end of most.

use std::fmt::Write;
use std::sync::Arc;

use hyper::StatusCode;
use roost_model::{Clock, Slot, SystemClock};
use roost_net::{Body, Failure, read_body, response};
use roost_pubsub::Leased;

use super::Job;
use crate::{Answer, Console};

const MAX_BODY_BYTES: usize = 16 << 20;
/// How long after its submission a job may still wait for the catalog.
const START_TIME_MS: u64 = 120_000;

impl Console {
    /// `route` follows `/v1/flink/jobs/`.
    pub(crate) async fn serve_flink_job(&self, route: &[&str], body: Body) -> Answer {
        let missing = || Failure::refused(StatusCode::NOT_FOUND, "no such route");
        let [name, version, signature, route @ ..] = route else { return Err(missing()) };
        let secret = &self.backend.cluster().secret;
        if !secret.verify(&super::signed_for_job(name, version), signature.as_bytes()) {
            return Err(Failure::refused(StatusCode::FORBIDDEN, "this is no URL of a Flink job"));
        }
        let body = read_body(body, MAX_BODY_BYTES).await?;
        let job = self.current_job(name, version.parse().map_err(|_| missing())?).await?;
        let text = match route {
            ["results"] => self.take_results(&job, &body).await.map(|()| String::new())?,
            ["progress"] => {
                let through: i64 = serde_json::from_slice(&body).map_err(Failure::bad_request)?;
                // A job that someone drains claims all time.
                let mark = (Slot(0), through.min(SystemClock.wall_ms() as i64));
                self.backend.tasks().raise_progress(&job.progress_name(), &[mark]).await?;
                String::new()
            }
            ["udf", site] => {
                let (site, sandbox) =
                    (site.parse().map_err(|_| missing())?, self.flink.sandbox.clone());
                let answered = tokio::task::spawn_blocking(move || {
                    job.task.answer_flink_udf(site, &body, &*sandbox)
                });
                answered.await.map_err(Failure::bad_request)?.map_err(Failure::bad_request)?
            }
            ["topics", topic, verb] => {
                let topic = job.task.topics().into_iter().find(|it| it.as_str() == *topic);
                let subscription = job.subscription(topic.ok_or_else(missing)?);
                match *verb {
                    "pull" => lines_of(&self.pubsub.lease(subscription).await?),
                    "horizon" => self.pubsub.horizon_ms(subscription).await?.to_string(),
                    "renew" | "acknowledge" => {
                        let ids: Vec<String> =
                            serde_json::from_slice(&body).map_err(Failure::bad_request)?;
                        self.pubsub.settle(subscription, &ids, *verb == "acknowledge").await?;
                        String::new()
                    }
                    _ => return Err(missing()),
                }
            }
            _ => return Err(missing()),
        };
        Ok(response("text/plain; charset=utf-8", text))
    }

    /// A job that was replaced or removed gets nothing, and changes nothing.
    async fn current_job(&self, name: &str, version: u64) -> Result<Arc<Job>, Failure> {
        let job = self.flink_jobs().await?.get(name).cloned();
        let is_newer = job.as_ref().is_none_or(|job| job.version() < version);
        match job {
            Some(job) if job.version() == version => Ok(job),
            _ if is_newer && SystemClock.wall_ms() < version.saturating_add(START_TIME_MS) => {
                Err(Failure::unavailable("the task is not in the catalog"))
            }
            _ => Err(Failure::refused(StatusCode::GONE, "the task was replaced or removed")),
        }
    }
}

fn lines_of(events: &[Leased]) -> String {
    let mut lines = String::new();
    for Leased { ack_id, place, event } in events {
        let _ = writeln!(
            lines,
            "{ack_id} {} {} {place} {}",
            event.time_ms, event.received_ms, event.json
        );
    }
    lines
}
