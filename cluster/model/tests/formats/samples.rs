//! A value of every stored or sent format, with its bytes written out field by field.

use roost_bidder::book::{self, BidderCall, Book, Question};
use roost_model::copies::HolderId;
use roost_model::ledger::{
    Account, Holders, Holds, Hour, HourSpend, Hours, LiveHolder, Spend, Spender, Unbilled, Win,
};
use roost_model::wire::{
    AppendResult, Call, Command, CommandReply, Forwarded, KeyValue, Keys, Published, Unsynced,
};
use roost_model::{
    AppState, Assignment, Claim, ClusterInfo, DecodeError, Event, FlushReport, Layout, Member,
    NodeReport, Packed, Record, Secret, Session, Slot, Stored, Table, TopicName, UserId, Version,
};
use roost_streams_model::StreamsCall;
use roost_streams_model::placement::{Placed, Placements};
use roost_streams_model::schema::{Column, ColumnType, Schema};
use roost_streams_model::tasks::{
    Catalog, FlinkJobSettings, History, Life, OnFlink, Origin, Start, Submitted,
};
use roost_streams_model::workers::{Worker, WorkerOutput};

pub struct Sample {
    pub name: &'static str,
    pub golden: Vec<u8>,
    pub encoded: Vec<u8>,
    /// Decodes as the sample's type, and encodes the result again.
    pub recode: fn(&[u8]) -> Result<Vec<u8>, DecodeError>,
}

/// Words are hexadecimal bytes, but `#N` is the number N in eight bytes and `'TEXT` is TEXT.
pub fn bytes(words: &str) -> Vec<u8> {
    let word = |word: &str| match word.split_at(1) {
        ("#", number) => number.parse::<i64>().unwrap().to_be_bytes().to_vec(),
        ("'", text) => text.into(),
        _ => (0..word.len() / 2)
            .map(|index| u8::from_str_radix(&word[2 * index..][..2], 16).unwrap())
            .collect(),
    };
    words.split_whitespace().flat_map(word).collect()
}

macro_rules! sample {
    ($type:ident, $value:expr, $golden:expr) => {
        Sample {
            name: stringify!($type),
            golden: bytes(&$golden),
            encoded: $value.encode(),
            recode: |bytes| Ok($type::decode(bytes)?.encode()),
        }
    };
}
pub(crate) use sample;

pub fn all() -> Vec<Sample> {
    [stored(), stored_for_campaigns(), crate::topics::all(), sent()].into_iter().flatten().collect()
}

const EVENT: &str = "#5 #-2 01 #3 'ann 01 #2 'e1 #2 '{} 00";

fn ann() -> UserId {
    UserId::parse("ann").unwrap()
}

fn event() -> Event {
    let (user, id) = (Some(ann()), Some("e1".into()));
    Event { received_ms: 5, time_ms: -2, user, id, json: "{}".into(), envelope: None }
}

fn stored() -> Vec<Sample> {
    const MEMBER: &str = "#7 #2 'n1 #4 'h:80";
    let member = Member { session: Session(7), name: "n1".into(), address: "h:80".into() };
    let version = Version { major: 1, minor: 2 };
    let record = Record { version, expires_at: 3, flags: 4, stale: true, value: Some(b"hi") };
    let moving = Assignment { owner: Some(Session(7)), epoch: 8, moving_to: Some(Session(6)) };
    let slots = vec![moving, Assignment::default()];
    let layout = Layout {
        slots: 256,
        queue_shards: 2,
        user_key_prefixes: vec!["p:".into()],
        replicated_key_prefixes: vec!["r:".into()],
        cache_key_prefixes: vec!["c:".into()],
    };
    let report = NodeReport {
        member: member.clone(),
        beat: 1,
        lease_ms: 1500,
        leaving: true,
        released: vec![Claim { slot: Slot(2), epoch: 3 }],
        serving: 4,
        warming: 5,
        keys: 6,
        bytes: 7,
        unshipped_bytes: 8,
        app: AppState::Down,
    };
    let life = Life { created_ms: 2, submitted_ms: 4, cutover: Some(5) };
    let [topic, source] = ["t", "s"].map(|name| TopicName::parse(name).unwrap());
    let history = vec![History { topic, source, last_ms: -3 }];
    let origin = Origin { state: roost_model::StateId::of(1 << 16), begun_ms: 2, history };
    let task = Submitted { name: "T".into(), file: "f".into(), text: "x;".into(), life };
    vec![
        sample!(Record, record, "01 #1 #2 #3 00000004 01 01 #2 'hi"),
        sample!(
            Record,
            Record { stale: false, value: None, ..record },
            "01 #1 #2 #3 00000004 00 00"
        ),
        sample!(Event, event(), format!("01 {EVENT}")),
        sample!(Event, Event { user: None, id: None, ..event() }, "01 #5 #-2 00 00 #2 '{} 00"),
        sample!(
            Table,
            Table { version: 9, members: vec![member], slots },
            format!("01 #9 #1 {MEMBER} #2 01 #7 #8 01 #6 00 #0 00")
        ),
        sample!(
            ClusterInfo,
            ClusterInfo { layout, secret: Secret([0xab; 32]) },
            format!("02 0100 0002 #1 #2 'p: #1 #2 'r: #1 #2 'c: {}", "ab".repeat(32))
        ),
        sample!(
            NodeReport,
            report,
            format!("02 {MEMBER} #1 #1500 01 #1 0002 #3 00000004 00000005 #6 #7 #8 00000003")
        ),
        sample!(
            FlushReport,
            FlushReport {
                number: 1,
                finished_at_ms: 2,
                duration_ms: 3,
                written: 4,
                written_total: 5
            },
            "01 #1 #2 #3 #4 #5"
        ),
        sample!(
            Catalog,
            Catalog {
                version: 3,
                tasks: vec![task.clone()],
                on_flink: vec![on_flink(task)],
                workers: vec![worker()],
                streams: vec![schema()],
                origins: [("T".into(), origin)].into()
            },
            "02 #3 #1 #1 'T #1 'f #2 'x; #2 #4 01 #5 \
             #1 #1 'T #1 'f #2 'x; #2 #4 01 #5 #1 'u #1 'j #1 'c 01 0002 #9 #2 'id \
             #1 #1 'w #1 'f #1 'x #1 #1 'q #1 's #1 #1 't #1 #1 'c 00000001 01 #7 01 #1 'n #8 #9 \
             #1 #1 't #1 #1 'c 00000001 01 #1 #1 'T #1 #2 #1 #1 't #1 's #-3"
        ),
        sample!(
            Placements,
            Placements { version: 3, units: [("w".into(), placed())].into() },
            "01 #3 #1 #1 'w #2 #4 01 #5 #6 #1 #7 #1 #8 0009 01 #10 #1 'e"
        ),
    ]
}

fn schema() -> Schema {
    let column = Column { name: "c".into(), kind: ColumnType::Integer, is_required: true };
    Schema { topic: TopicName::parse("t").unwrap(), columns: vec![column] }
}

fn worker() -> Worker {
    let [name, file, text, id, sql, pin] = ["w", "f", "x", "q", "s", "n"].map(String::from);
    let (queries, outputs) =
        (vec![(id, sql)], vec![WorkerOutput { schema: schema(), events_per_hour: 7 }]);
    Worker { name, file, text, queries, outputs, pin: Some(pin), created_ms: 8, revision: 9 }
}

fn placed() -> Placed {
    Placed {
        home: Session(2),
        term: 4,
        after: Some(Session(5)),
        revision: 6,
        stages: vec![Session(7)],
        output_slots: vec![(8, Slot(9))],
        gone_ms: Some(10),
        explanation: "e".into(),
    }
}

fn on_flink(task: Submitted) -> OnFlink {
    let [url, jar, callback, job] = ["u", "j", "c", "id"].map(String::from);
    OnFlink {
        task,
        terms: FlinkJobSettings { url, jar, callback, parallelism: Some(2), checkpoint_ms: 9 },
        job,
    }
}

fn stored_for_campaigns() -> Vec<Sample> {
    let submitted = Some(book::Submitted { file: "f".into(), text: "[]".into() });
    let account =
        Account { day: 1, spender: Spender::Campaign("c".into()), currency: "USD".into() };
    let unpriced = [5, 6, 7, 8, 9];
    vec![
        sample!(
            Book,
            Book { version: 3, submitted, paused: vec!["c".into()] },
            "01 #3 01 #1 'f #2 '[] #1 #1 'c"
        ),
        sample!(Book, Book::default(), "01 #0 00 #0"),
        sample!(
            Spend,
            Spend { account, nanos: 2, impressions: 3, doubtful_nanos: 4, unpriced },
            "01 00000001 #1 'c #3 'USD #2 #3 #4 #5 #6 #7 #8 #9"
        ),
        sample!(
            Holds,
            Holds { day: 1, opened_ms: 2, short_until_ms: 3, held: vec![(4, 5)] },
            "01 00000001 #2 #3 #1 #4 #5"
        ),
        sample!(
            Hours,
            Hours(vec![HourSpend {
                hour: Hour { of_day: 1, offset_minutes: -2 },
                nanos: 3,
                impressions: 4
            }]),
            "01 #1 01 fffe #3 #4"
        ),
        sample!(
            Holders,
            Holders(vec![LiveHolder { id: 2, beat: 3, holds_until_ms: 4 }]),
            "01 #1 #2 #3 #4"
        ),
        sample!(
            Win,
            Win {
                account: Account {
                    day: 1,
                    spender: Spender::Campaign("c".into()),
                    currency: "USD".into()
                },
                nanos: 2,
                expires_ms: 3,
                is_billed: true
            },
            "01 00000001 #1 'c #3 'USD #2 #3 01"
        ),
        sample!(Unbilled, Unbilled { wins: 1, nanos: 2 }, "01 #1 #2"),
    ]
}

fn sent() -> Vec<Sample> {
    const KEYS: &str = "#1 #1 'k #2 'hi 00000003 #4";
    let keys = || vec![KeyValue { key: b"k".into(), value: b"hi".into(), flags: 3, expires_at: 4 }];
    let topic = TopicName::parse("clicks").unwrap();
    let submit = StreamsCall::Submit {
        only: Some("T".into()),
        files: vec![("f".into(), "x;".into())],
        start: Start::default(),
    };
    vec![
        sample!(
            Call,
            Call::Forward {
                commands: vec![Command {
                    bytes: b"mn\r\n".into(),
                    returned_copy: Some(5),
                    attempt: None
                }],
                room: 9,
                holder: HolderId(7)
            },
            "01 00000000 #1 #4 'mn 0d0a 01 #5 00 00000009 #7"
        ),
        sample!(Call, Call::Sync { since: Some(2) }, "01 00000001 01 #2"),
        sample!(
            Call,
            Call::Publish {
                topic,
                events: vec![(Slot(3), Packed::of([&event()]))],
                is_capped: true
            },
            format!("01 00000002 #6 'clicks #1 0003 #55 00000033 01 {EVENT} 01")
        ),
        sample!(Call, Call::Import { keys: keys() }, format!("01 00000003 {KEYS}")),
        sample!(Call, Call::ReadUser { user: ann() }, "01 00000004 #3 'ann"),
        sample!(StreamsCall, submit, "01 00000000 01 #1 'T #1 #1 'f #2 'x; #0 00"),
        sample!(StreamsCall, StreamsCall::ReportTasks, "01 00000003"),
        sample!(StreamsCall, StreamsCall::ReportTopics, "01 00000004"),
        sample!(StreamsCall, StreamsCall::CheckForFlink { files: Vec::new() }, "01 00000002 #0"),
        sample!(
            BidderCall,
            BidderCall::IsPausedInText { campaign: "a".into() },
            "01 00000000 #1 'a"
        ),
        sample!(BidderCall, BidderCall::Count, "01 00000003"),
        sample!(
            BidderCall,
            BidderCall::Explain(Question {
                request: b"{}".into(),
                user: Some(ann()),
                is_context_only: false,
                only: None
            }),
            "01 00000005 #2 '{} 01 #3 'ann 00 00"
        ),
        sample!(StreamsCall, StreamsCall::Erase { user: ann() }, "01 0000000c #3 'ann"),
        sample!(
            Forwarded,
            Forwarded {
                replies: vec![
                    CommandReply::Ran { reply: b"OK".into(), write_failed: true },
                    CommandReply::Refused { cause: "no".into() },
                    CommandReply::SendAgain,
                ],
                unsynced: Some(Unsynced { session: Session(4), since: None }),
                versions: vec![(Slot(3), Version { major: 1, minor: 2 })],
            },
            "01 #3 00000000 #2 'OK 01 00000001 #2 'no 00000002 01 #4 00 #1 0003 #1 #2"
        ),
        sample!(Keys, Keys { keys: keys(), truncated: true }, format!("01 {KEYS} 01")),
        sample!(
            Published,
            Published {
                outcomes: vec![
                    AppendResult::Appended(1),
                    AppendResult::Repeat(2),
                    AppendResult::Refused,
                    AppendResult::Full
                ]
            },
            "01 #4 00000000 #1 00000001 #2 00000002 00000003"
        ),
    ]
}
