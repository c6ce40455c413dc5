//! Kafka topics as sources.
//!
//! The nodes that have a source share its partitions. A batch's offsets are stored in the backend
//! before it is sent, and whoever finds them unfinished sends it again. Events are then known as
//! repeats by their ids, and rows come to the same values.

mod bookmarks;
mod events;
mod notes;
mod partitions;
mod reader;
mod row_store;
mod rows;
mod sharing;
mod status;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use roost_backend::Backend;
use roost_config::{Format, KafkaSource, Source};
use roost_failure::Backoff;
use roost_http::spawn_waiting_runtime;
use roost_kafka::Topic;
use roost_metrics::Exposition;
use roost_model::source::SourceId;
use roost_model::{KeyKind, TopicName, UserHash};
use tokio::sync::watch;

pub(crate) use self::row_store::RowStore;
use self::status::Status;
use crate::context::Context;

const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(2));

/// It turns true when the work is to end.
type Stop = watch::Receiver<bool>;

/// One source on one node.
struct Ingest {
    context: Arc<Context>,
    backend: Arc<dyn Backend>,
    id: SourceId,
    settings: KafkaSource,
    topic: Arc<Topic>,
    /// Logs and notes call it this.
    title: String,
    status: Status,
}

pub(crate) struct KafkaSources {
    all: Vec<Arc<Ingest>>,
    stop: watch::Sender<bool>,
}

impl KafkaSources {
    pub fn start(context: &Arc<Context>, all: &[Source]) -> io::Result<Self> {
        let (backend, stop) = (context.node.backend().lane(), watch::Sender::new(false));
        let own = all.iter().filter_map(|it| Some(Ingest::new(context, &backend, it, it.kafka()?)));
        let all = own.collect::<io::Result<Vec<_>>>()?;
        if !all.is_empty() {
            let runtime = spawn_waiting_runtime("kafka", all.len())?;
            all.iter().for_each(|it| drop(runtime.spawn(it.clone().run(stop.subscribe()))));
        }
        Ok(Self { all, stop })
    }

    pub fn ids(&self) -> Vec<&SourceId> {
        self.all.iter().map(|ingest| &ingest.id).collect()
    }

    pub fn measure(&self, metrics: &mut Exposition) {
        for ingest in &self.all {
            ingest.status.measure(ingest.context.node.name(), &ingest.id, metrics);
        }
    }

    /// Returns once the batches that were out are done.
    pub async fn stop(&self) {
        self.stop.send_replace(true);
        self.stop.closed().await;
    }
}

impl Ingest {
    fn new(
        context: &Arc<Context>,
        backend: &Arc<dyn Backend>,
        source: &Source,
        settings: &KafkaSource,
    ) -> io::Result<Arc<Self>> {
        let (title, row) = (format!("source {source}"), format!("{}:", source.topic));
        if settings.format == (Format::Debezium { user_column: None })
            && context.node.layout().classify(row.as_bytes()).0 == KeyKind::Cache
        {
            let cause =
                "by `cluster.cache_key_prefixes` its rows would be dropped: name it otherwise";
            return Err(io::Error::other(format!("{title}: {cause}")));
        }
        let topic = TopicName::parse(&source.topic).map_err(io::Error::other)?;
        let kafka = Topic::new(&settings.topic, &context.node.settings().kafka);
        Ok(Arc::new(Self {
            context: context.clone(),
            backend: backend.clone(),
            id: SourceId { topic, name: settings.name.clone() },
            settings: settings.clone(),
            topic: kafka.map_err(|error| io::Error::other(format!("{title}: {error}")))?.into(),
            status: Status::new(&title),
            title,
        }))
    }

    /// It is the same on every node.
    fn seed(&self) -> u64 {
        UserHash::of(self.id.to_string().as_bytes()).0
    }

    async fn run(self: Arc<Self>, mut stop: Stop) {
        let (found, starts) = watch::channel(Vec::new());
        tokio::select! {
            never = self.watch_partitions(&found) => match never {},
            () = self.read_share(&starts, &mut stop) => {}
        }
    }
}

async fn stopped(stop: &mut Stop) {
    let _ = stop.wait_for(|is_asked| *is_asked).await;
}
