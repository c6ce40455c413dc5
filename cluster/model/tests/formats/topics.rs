//! Samples of messages, of the directory of topics, and of sources' places.

use roost_model::directory::*;
use roost_model::source::*;
use roost_model::{Data, Envelope, Event, Stored, TopicName};

use crate::samples::{Sample, bytes, sample};

pub fn all() -> Vec<Sample> {
    let message = |data| {
        let (attributes, ordering_key) = ([("k".into(), "v".into())].into(), Some("o".into()));
        let envelope = Some(Box::new(Envelope { data, attributes, ordering_key }));
        Event { envelope, ..Event::own("{}".into(), None, None, 5) }
    };
    let event = |data| format!("01 #5 #5 00 00 #2 '{{}} 01 {data} #1 #1 'k #1 'v 01 #1 'o");
    let push = Push { endpoint: "e".into(), wrapping: Wrapping::Headers };
    let files = Files {
        folder: "f".into(),
        prefix: "p".into(),
        suffix: "s".into(),
        format: FileFormat::Text,
        max_duration_ms: 1,
        max_bytes: 2,
        max_messages: Some(3),
    };
    let source = SourceId { topic: TopicName::parse("t").unwrap(), name: "k".into() };
    let sources = KafkaSources { version: 1, starts: [(source, vec![3])].into() };
    let last = Some(LastRead { offset: 1, timestamp_ms: 8, newest_ms: 9 });
    let sending = Some(Sending { end: 3, since_ms: 4, batch: 5 });
    let bookmark = PartitionBookmark { rank: 1, position: Position { next: 2, last }, sending };
    vec![
        sample!(Event, message(Data::Json), event("00000000")),
        sample!(Event, message(Data::JsonUpTo(1)), event("00000001 00000001")),
        sample!(Event, message(Data::Own(vec![0xff])), event("00000002 #1 ff")),
        sample!(Directory, directory(Delivery::Pull), golden("00000000")),
        sample!(Directory, directory(Delivery::Push(push)), golden("00000001 #1 'e 00000002")),
        sample!(Directory, directory(Delivery::Kafka("k".into())), golden("00000003 #1 'k")),
        sample!(KafkaSources, sources, "01 #1 #1 #1 't #1 'k #1 #3"),
        sample!(PartitionBookmark, bookmark, "01 #1 #2 01 #1 #8 #9 01 #3 #4 #5"),
        sample!(
            Directory,
            directory(Delivery::Files(files)),
            golden("00000002 #1 'f #1 'p #1 's 00000002 #1 #2 01 #3")
        ),
    ]
}

fn directory(delivery: Delivery) -> Directory {
    let (topic, labels) =
        (TopicName::parse("t").unwrap(), Labels::from([("k".into(), "v".into())]));
    let subscription = Subscription {
        id: 4,
        project: "p".into(),
        topic: Some(topic.clone()),
        is_detached: false,
        delivery,
        ack_deadline_ms: 5,
        filter: "f".into(),
        is_ordered: true,
        is_exactly_once: false,
        backoff: Some(RetryPolicy { minimum_ms: 6, maximum_ms: 7 }),
        dead_letters: Some(DeadLetters { topic: topic.clone(), max_attempts: 8 }),
        retention_ms: Some(9),
        retains_acked: true,
        labels: labels.clone(),
    };
    let snapshot = Snapshot {
        id: 10,
        topic: topic.clone(),
        oldest_ms: 11,
        expires_ms: 12,
        labels: Labels::new(),
    };
    Directory {
        version: 1,
        topics: [(topic, Topic { retention_ms: Some(2), retention_bytes: Some(3), labels })].into(),
        subscriptions: [("s".into(), subscription)].into(),
        snapshots: [("n".into(), snapshot)].into(),
    }
}

fn golden(delivery: &str) -> String {
    const LABELS: &str = "#1 #1 'k #1 'v";
    format!(
        "01 #1  #1 #1 't 01 #2 01 #3 {LABELS}
         #1 #1 's #4 #1 'p 01 #1 't 00 {delivery} #5 #1 'f 01 00 01 #6 #7 01 #1 't 0008 01 #9 01 {LABELS}
         #1 #1 'n #10 #1 't #11 #12 #0"
    )
}
