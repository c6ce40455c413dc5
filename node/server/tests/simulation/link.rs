//! A process's view of the backend: every call goes through the simulated network.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use roost_backend::{
    Append, Appended, Backend, Batch, BundleInfo, Changes, CheckpointWrite, Checkpoints, Control,
    CursorChanges, Documents, EventPage, Filing, Leadership, Lease, LeaseStatus, Ledger, Master,
    Page, Part, Queue, ReadRequest, Receipt, Result, Roster, Size, Subscriptions, Term, Topics,
    Trim, Watermarks,
};
use roost_model::ledger::{Account, Booking, Day, Draw, Grant, Holder, Hours, Period, Spend};
use roost_model::{
    Address, Claim, ClusterInfo, DocumentKey, Entry, FlushReport, NodeReport, Session, Slot, Span,
    Table, TopicName, UserId,
};

use crate::network::call;
use crate::process::Process;
use crate::world::World;

#[derive(Clone)]
pub struct Link(pub Arc<Process>);

impl Backend for Link {
    fn cluster(&self) -> &ClusterInfo {
        self.0.world.master_server.cluster()
    }

    /// Has a shard refuse writes as soon as it fails, in the runs that have several.
    fn shards_fail_apart(&self) -> bool {
        self.cluster().layout.queue_shards > 1
    }

    fn lane(&self) -> Arc<dyn Backend> {
        Arc::new(self.clone())
    }
}

fn master_server(world: &World) -> Arc<dyn Backend> {
    world.master_server.clone()
}

/// An argument is copied for the journey, as it may outlive its caller.
macro_rules! packed {
    ($argument:ident) => {
        $argument
    };
    ($argument:ident, as_ref) => {
        $argument.cloned()
    };
    ($argument:ident, borrow) => {
        $argument.to_owned()
    };
}

macro_rules! unpacked {
    ($argument:ident) => {
        $argument
    };
    ($argument:ident, as_ref) => {
        $argument.as_ref()
    };
    ($argument:ident, borrow) => {
        &$argument
    };
}

/// Implements a trait by sending each call, named `part.method`, to `server`.
macro_rules! relay {
    ($trait:ident as $part:ident on $server:path; $(
        fn $method:ident($($argument:ident $([$how:ident])?: $type:ty),*) -> $output:ty;
    )*) => {
        #[async_trait]
        impl $trait for Link {$(
            async fn $method(&self, $($argument: $type),*) -> Result<$output> {
                $(let $argument = packed!($argument $(, $how)?);)*
                let name = concat!(stringify!($part), ".", stringify!($method));
                call(&self.0, name, move |world| async move {
                    $server(&world).$part().$method($(unpacked!($argument $(, $how)?)),*).await
                })
                .await
            }
        )*}
    };
}

relay! { Queue as queue on World::queue_server;
    fn raise_fences(claims [borrow]: &[Claim]) -> Vec<Claim>;
    fn ship(batch [borrow]: &Batch) -> Receipt;
    fn resume(session: Session, shard: u16, number: u64) -> ();
    fn scan(span: Span, after [as_ref]: Option<&Address>, limit: usize) -> Page;
    fn scan_shard(shard: u16, after [as_ref]: Option<&Address>, limit: usize) -> Page;
    fn remove(flushed [borrow]: &[Entry]) -> ();
    fn depth() -> u64;
}

relay! { Roster as roster on World::queue_server;
    fn join(report [borrow]: &NodeReport) -> LeaseStatus;
    fn renew(report [borrow]: &NodeReport) -> LeaseStatus;
    fn leases() -> Vec<Lease>;
    fn revoke(session: Session, seen_beat: u64) -> bool;
    fn set_draining(session: Session, drains: bool) -> bool;
    fn forget(session: Session) -> ();
}

relay! { Topics as topics on World::queue_server;
    fn append(appends [borrow]: &[Append]) -> Vec<Appended>;
    fn pages(topic [borrow]: &TopicName, wants [borrow]: &[ReadRequest]) -> Vec<EventPage>;
    fn outlines(topic [borrow]: &TopicName, wants [borrow]: &[ReadRequest]) -> Vec<Vec<BundleInfo>>;
    fn heads(topic [borrow]: &TopicName) -> Vec<u64>;
    fn tails(topic [borrow]: &TopicName) -> Vec<u64>;
    fn sizes() -> BTreeMap<TopicName, Size>;
    fn appended(topics [borrow]: &[TopicName]) -> Vec<u64>;
    fn trim(topic [borrow]: &TopicName, slot: Slot, trim: Trim) -> u64;
    fn erase(claim: Claim, user [borrow]: &UserId, at_ms: u64) -> bool;
    fn erased_at(users [borrow]: &[UserId]) -> Vec<Option<u64>>;
}

relay! { Subscriptions as subscriptions on master_server;

    fn cursors(id: u64, since: u64) -> CursorChanges;
    fn put_cursors(id: u64, replaces: u64, version: u64, parts [borrow]: &[Part]) -> bool;
    fn forget_cursors(id: u64) -> ();
}

relay! { Master as master on master_server;
    fn put(term: Term, entries [borrow]: &[Entry]) -> u64;
    fn scan(span: Span, after [as_ref]: Option<&Address>, limit: usize) -> Page;
    fn replicated_changes(after: u64, limit: usize) -> Changes;
    fn collect(term: Term, dead_before_ms: u64, limit: usize) -> u64;
}

relay! { Control as control on master_server;
    fn table_version() -> u64;
    fn table() -> Option<Table>;
    fn put_table(term: Term, replaces: u64, table [borrow]: &Table) -> bool;
    fn leadership() -> Leadership;
    fn seize(seen: Leadership, term: Term) -> bool;
    fn renew_leadership(term: Term) -> ();
    fn resign(term: Term) -> ();
    fn put_flush_report(report [borrow]: &FlushReport) -> ();
    fn flush_report() -> Option<FlushReport>;
    fn filing() -> Option<Filing>;
    fn begin_refiling() -> ();
    fn end_refiling(term: Term) -> ();
}

relay! { Watermarks as watermarks on master_server;
    fn get(task [borrow]: &str) -> Vec<(Slot, i64)>;
    fn raise(task [borrow]: &str, watermarks [borrow]: &[(Slot, i64)]) -> ();
    fn forget(task [borrow]: &str) -> ();
}

relay! { Checkpoints as checkpoints on master_server;
    fn get(keys [borrow]: &[String]) -> Vec<Option<Vec<u8>>>;
    fn put(writes [borrow]: &[CheckpointWrite]) -> bool;
    fn remove(keys [borrow]: &[String]) -> ();
}

relay! { Documents as documents on master_server;
    fn version(key: DocumentKey) -> u64;
    fn get(key: DocumentKey) -> Option<Vec<u8>>;
    fn put(key: DocumentKey, replaces: u64, version: u64, body: Vec<u8>) -> bool;
}

relay! { Ledger as ledger on master_server;
    fn now_ms() -> u64;
    fn book(now_ms: u64, bookings [borrow]: &[Booking]) -> Vec<bool>;
    fn draw(holder: Holder, draws [borrow]: &[Draw]) -> Vec<Grant>;
    fn spend(period: Period) -> Vec<Spend>;
    fn hours(accounts [borrow]: &[Account]) -> Vec<Hours>;
    fn days_with_spend(days: std::ops::Range<Day>) -> Vec<Day>;
    fn open_lifetimes(sums [borrow]: &[Spend]) -> ();
}
