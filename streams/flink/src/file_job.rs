//! `roost flow run --engine flink`. For as long as a job runs, this process serves it the input
//! and takes its results.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use roost_failure::Failure;
use roost_http::{Body, error_response, read_body, response};
use roost_jsflow::{FileJob, Mode};
use roost_model::random_u64;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep, timeout};

use crate::{Flink, FlinkError, Launch, Phase, new_job_id};

const POLL_EVERY: Duration = Duration::from_millis(100);
/// A job manager that is busy or fails over gets this long to answer again.
const UNREACHABLE_FOR: Duration = Duration::from_secs(30);
const BODY_PAUSE: Duration = Duration::from_secs(60);
const MAX_BODY_BYTES: usize = 16 << 20;
const MAX_CONNECTIONS: usize = 4096;

pub struct FileRunner {
    pub url: String,
    /// The runner is built against this installation of Flink, if the cluster lacks it.
    pub home: Option<PathBuf>,
    pub parallelism: Option<usize>,
    /// Where to listen for the job. Unset, a free port of the interface that leads to Flink.
    pub callback: Option<String>,
    /// Stops the job on SIGINT and SIGTERM, which from then on no longer end the process.
    pub handles_signals: bool,
}

impl FileRunner {
    /// Returns once the job has finished. Call it outside any async runtime.
    pub fn execute(&self, job: &FileJob) -> io::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            let flink = Flink::new(&self.url)?;
            if flink.slots().await?.0 == 0 {
                return Err(flink.refusal("it has no task manager").into());
            }
            let jar = flink.runner(self.home.as_deref()).await?;
            let listener = match &self.callback {
                Some(address) => TcpListener::bind(address).await,
                None => TcpListener::bind(address_towards(flink.http.address()).await?).await,
            };
            let listener = listener
                .map_err(|error| io::Error::other(format!("cannot listen for the job: {error}")))?;
            // The listener may face a network, and only the job is told this.
            let secret = format!("{:016x}{:016x}", random_u64(), random_u64());
            let plan = job.plan(&format!("http://{}/{secret}", listener.local_addr()?));
            let (id, parallelism, settings) = (new_job_id(), self.parallelism, settings(job.mode));
            let launch =
                Launch { id: &id, jar: &jar, plan, parallelism, settings, savepoint: None };
            flink.start(launch).await?;
            let outcome = tokio::select! {
                outcome = serve(&listener, job, &secret) => outcome.map(drop),
                outcome = watch(&flink, &id) => outcome.map_err(Into::into),
                outcome = interruption(), if self.handles_signals => outcome,
            };
            if outcome.is_err() {
                let _ = flink.cancel(&id).await;
            }
            outcome
        })
    }
}

impl From<FlinkError> for io::Error {
    fn from(error: FlinkError) -> Self {
        Self::other(error)
    }
}

fn settings(mode: Mode) -> serde_json::Value {
    json!({
        "execution.runtime-mode": if mode == Mode::Batch { "BATCH" } else { "STREAMING" },
        "execution.batch.adaptive.auto-parallelism.enabled": "false",
        "restart-strategy.type": "fixed-delay",
        "restart-strategy.fixed-delay.attempts": "2",
    })
}

async fn address_towards(flink: &str) -> io::Result<SocketAddr> {
    let stream = timeout(UNREACHABLE_FOR, TcpStream::connect(flink)).await??;
    Ok(SocketAddr::new(stream.local_addr()?.ip(), 0))
}

async fn interruption() -> io::Result<()> {
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::select! {
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    Err(io::Error::other("interrupted; the Flink job is cancelled"))
}

async fn watch(flink: &Flink, id: &str) -> crate::Result<()> {
    let mut answered = Instant::now();
    loop {
        match flink.status(id).await.map(|status| status.phase) {
            Ok(Phase::Finished) => return Ok(()),
            Ok(Phase::Ended(cause)) => return Err(FlinkError::Job { id: id.into(), cause }),
            Ok(_) => answered = Instant::now(),
            Err(error) if answered.elapsed() > UNREACHABLE_FOR => return Err(error),
            Err(_) => {}
        }
        sleep(POLL_EVERY).await;
    }
}

async fn serve(listener: &TcpListener, job: &FileJob<'_>, secret: &str) -> io::Result<Infallible> {
    let converse = async |stream: TcpStream| {
        let reply = |request| async move {
            let reply = answer(request, job, secret).await;
            let reply = reply.map(|text| response("text/plain; charset=utf-8", text));
            Ok::<_, Infallible>(reply.unwrap_or_else(error_response))
        };
        let _ = stream.set_nodelay(true);
        // The job asks again if a connection breaks.
        let _ =
            http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(reply)).await;
    };
    let mut connections = FuturesUnordered::new();
    loop {
        tokio::select! {
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => connections.push(converse(accepted?.0)),
            Some(()) = connections.next() => {}
        }
    }
}

async fn answer(
    request: Request<Incoming>,
    job: &FileJob<'_>,
    secret: &str,
) -> Result<String, Failure> {
    let missing = || Failure::not_found("no such route");
    let (head, body) = request.into_parts();
    let segments = Vec::from_iter(head.uri.path().split('/').skip(1));
    let route = segments.strip_prefix(&[secret]).ok_or_else(missing)?;
    let body = read_body(Body::relayed(body, BODY_PAUSE), MAX_BODY_BYTES).await?;
    let number = |text: &str| text.parse().map_err(|_| missing());
    let answered = match route {
        ["sources", source, page] => {
            return job.page(number(source)?, number(page)?).ok_or_else(missing);
        }
        ["tasks", task, "results"] => {
            job.take_results(number(task)?, &body).map(|()| String::new())
        }
        ["tasks", task, "udf", site] => job.answer_udf(number(task)?, number(site)?, &body),
        _ => return Err(missing()),
    };
    answered.map_err(Failure::bad_request)
}
