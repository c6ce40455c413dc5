//! The routes that a job calls. `SubscriptionReader.java` is the other end of most.

use std::fmt::Write;
use std::sync::Arc;

use hyper::Response;
use roost_failure::{Failure, Kind};
use roost_http::{Body, read_body, response};
use roost_model::Event;
use roost_pubsub::Leased;

use crate::FlinkControl;
use crate::job::{Job, signed_for_job};

const MAX_BODY_BYTES: usize = 16 << 20;
/// How long after its submission a job may still wait for the catalog.
const START_TIME_MS: u64 = 120_000;

impl FlinkControl {
    /// `route` follows `/v1/flink/jobs/`.
    pub async fn serve_job(&self, route: &[&str], body: Body) -> Result<Response<Body>, Failure> {
        let missing = || Failure::not_found("no such route");
        let [name, version, signature, route @ ..] = route else { return Err(missing()) };
        let secret = &self.backend.cluster().secret;
        if !secret.verify(&signed_for_job(name, version), signature.as_bytes()) {
            return Err(Failure::refused(Kind::Forbidden, "this is no URL of a Flink job"));
        }
        let body = read_body(body, MAX_BODY_BYTES).await?;
        let job = self.current_job(name, version.parse().map_err(|_| missing())?).await?;
        let text = match route {
            ["results"] => self.take_results(&job, &body).await.map(|()| String::new())?,
            ["progress"] => {
                let through: i64 = serde_json::from_slice(&body).map_err(Failure::bad_request)?;
                // A job that someone drains claims all time.
                let watermark = through.min(self.clock.wall_ms() as i64);
                self.backend.watermarks().raise_whole(&job.progress_name(), watermark).await?;
                String::new()
            }
            ["udf", site] => {
                let (site, sandbox) = (site.parse().map_err(|_| missing())?, self.sandbox.clone());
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
        let job = self.jobs().await?.get(name).cloned();
        let is_newer = job.as_ref().is_none_or(|job| job.version() < version);
        match job {
            Some(job) if job.version() == version => Ok(job),
            _ if is_newer && self.clock.wall_ms() < version.saturating_add(START_TIME_MS) => {
                Err(Failure::unavailable("the task is not in the catalog"))
            }
            _ => Err(Failure::refused(Kind::Gone, "the task was replaced or removed")),
        }
    }
}

fn lines_of(events: &[Leased]) -> String {
    let mut lines = String::new();
    for Leased { ack_id, place, event } in events {
        let Event { time_ms, received_ms, json, .. } = event;
        let _ = writeln!(lines, "{ack_id} {time_ms} {received_ms} {place} {json}");
    }
    lines
}
