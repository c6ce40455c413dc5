//! Roost's admin API, its web console, and its command-line client.

mod access;
mod ask;
mod bids;
mod campaigns;
mod client;
mod cluster;
mod events;
mod features;
mod graph;
mod key_line;
mod key_reader;
mod keys;
mod metrics;
mod models;
mod nodes;
mod page;
mod process;
mod routes;
mod spend;
mod tasks;
mod text;
mod topics;
mod users;
mod workers;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use hyper::header::{self, HeaderValue};
use hyper::{Method, Request, Response};
use parking_lot::Mutex;
use roost_backend::{Backend, Document};
use roost_bidder::book::{Book, StoredModels};
use roost_catalog::CatalogEditor;
use roost_client::{CallTimeouts, ClusterClient, InFlightBudget, limits_for_clients};
use roost_config::LiveSettings;
use roost_failure::Failure;
use roost_flink_control::FlinkControl;
use roost_http::{
    Body, Caller, Handler, HttpServer, ServerLimits, ServingThreads, error_response, json_response,
    response,
};
use roost_model::{Clock, FlushReport};
use roost_pubsub::PubSub;
use roost_streams_model::placement::Placements;
use roost_tls::Acceptor;

pub use crate::client::{Client, ClientError, HistoryFile, Progress, Publication, TailOptions};
pub use crate::keys::Imported;
pub use crate::process::{Process, RouterFigures};

type Answer = Result<Response<Body>, Failure>;

pub struct Console {
    backend: Arc<dyn Backend>,
    cluster: Arc<ClusterClient>,
    pubsub: Arc<PubSub>,
    settings: LiveSettings,
    process: Process,
    flink: Arc<FlinkControl>,
    clock: Arc<dyn Clock>,
    /// These need no node, so that what kills the nodes can be taken out.
    catalog: CatalogEditor,
    book: Document<Book>,
    models: Document<StoredModels>,
    placements: Document<Placements>,
    known_flush: Mutex<Option<FlushReport>>,
    /// One model or text of campaigns at a time, as parsing takes many times its size.
    parsing: tokio::sync::Mutex<()>,
}

impl Handler for Console {
    async fn handle(self: &Arc<Self>, request: Request<Body>, _: &Caller) -> Response<Body> {
        let mut response = self.admit(request).await.unwrap_or_else(error_response);
        let fields = response.headers_mut();
        fields.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        fields.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        response
    }

    fn limits(&self) -> ServerLimits {
        limits_for_clients(&self.settings.get())
    }
}

impl Console {
    pub fn new(
        backend: &dyn Backend,
        clock: Arc<dyn Clock>,
        cluster: Arc<ClusterClient>,
        pubsub: Arc<PubSub>,
        settings: &LiveSettings,
        process: Process,
        flink: Arc<FlinkControl>,
    ) -> Arc<Self> {
        let backend = backend.lane();
        Arc::new(Self {
            catalog: CatalogEditor::new(backend.clone(), clock.clone(), Default::default()),
            book: Document::new(backend.clone(), clock.clone()),
            models: Document::new(backend.clone(), clock.clone()),
            placements: Document::new(backend.clone(), clock.clone()),
            backend,
            clock,
            cluster,
            pubsub,
            settings: settings.clone(),
            process,
            flink,
            known_flush: Mutex::default(),
            parsing: tokio::sync::Mutex::default(),
        })
    }

    /// It takes a thread of its own, so that an import or export never delays a bid.
    pub fn serve(
        self: Arc<Self>,
        listener: TcpListener,
        budget: &'static InFlightBudget,
        tls: Option<Acceptor>,
    ) -> io::Result<HttpServer> {
        let thread = ServingThreads::dedicated("admin")?;
        thread.first().spawn(self.clone().sample_traffic());
        thread.first().spawn(self.clone().follow_flushes());
        HttpServer::start(listener, &thread, budget.for_admin(), tls, self)
    }

    /// Probes are open to all, a Flink job has a signed URL, and the page's files hold no data.
    async fn admit(self: &Arc<Self>, request: Request<Body>) -> Answer {
        let (head, body) = request.into_parts();
        let (path, reads) = (head.uri.path(), matches!(head.method, Method::GET | Method::HEAD));
        match (path, path.strip_prefix("/v1/flink/jobs/")) {
            ("/healthz", _) if reads => return Ok(response("text/plain", "ok\n")),
            ("/readyz", _) if reads => return self.check_readiness().await.map(ready),
            ("/readyz/router", _) if reads => return self.check_serving().await.map(ready),
            (_, Some(route)) if head.method == Method::POST => {
                return self.flink.serve_job(&Vec::from_iter(route.split('/')), body).await;
            }
            _ => self.refuse_foreign_pages(&head.headers)?,
        }
        if let Some(file) = page::file_at(path).filter(|_| reads) {
            return Ok(file);
        }
        self.require_token(&head)?;
        self.route(head, body).await
    }

    fn timeouts(&self) -> CallTimeouts {
        CallTimeouts::for_calls(&self.settings.get().timeouts)
    }
}

fn ready((): ()) -> Response<Body> {
    response("text/plain", "ready\n")
}

fn ok_json(value: impl serde::Serialize) -> Answer {
    Ok(json_response(&serde_json::json!(value)))
}

#[derive(Clone, Copy)]
struct Query<'a>(&'a str);

impl Query<'_> {
    fn get(self, name: &str) -> Option<String> {
        let mut pairs = form_urlencoded::parse(self.0.as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }
}

/// One page of JSON Lines, with the cursor of the next if there is one.
fn page(lines: Vec<u8>, next: Option<String>) -> Response<Body> {
    let mut page = response("application/x-ndjson", lines);
    if let Some(cursor) = next.and_then(|cursor| cursor.try_into().ok()) {
        page.headers_mut().insert(NEXT_PAGE, cursor);
    }
    page
}

const NEXT_PAGE: header::HeaderName = header::HeaderName::from_static("x-roost-next");
