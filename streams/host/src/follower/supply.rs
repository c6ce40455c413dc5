//! Gets an engine's next events: filtered by the nodes where they originate, or else from the log.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use roost_backend::Result;
use roost_client::{CallTimeouts, Target};
use roost_jsflow::{Engine, Entry};
use roost_model::{Event, Session, Stored, TopicName};
use roost_streams_model::StreamsCall;
use roost_streams_model::tap::{TapPage, TapPages, TapRead};

use crate::context::Context;
use crate::deployment::Deployed;
use crate::merge::{Merge, Page, Reader};

/// The log has the same events, so a node is not waited for.
const TIMEOUTS: CallTimeouts = CallTimeouts { hold: Duration::ZERO, reply: Duration::from_secs(1) };

/// Says how many events were dropped on the way. If it fails, it can be tried again.
pub(super) async fn fill(
    context: &Context,
    deployed: &Deployed,
    merge: &mut Merge,
    engine: &mut Engine,
) -> Result<usize> {
    let (table, now_ms, limit) =
        (context.cluster.table(), context.now_ms(), merge.page_limit() as u32);
    let filters = context.node.settings().placement.filter_at_source;
    let new_request = |topic: &TopicName| {
        let prefilter = deployed.prefilters.get(topic).filter(|_| filters).map(|it| it.key);
        (TapRead { topic: topic.clone(), prefilter, now_ms, limit, wants: Vec::new() }, Vec::new())
    };
    let mut calls = BTreeMap::new();
    for (index, Reader { topic, slot, after, .. }) in merge.drained() {
        let owner = table.owner(*slot).map(|it| it.session);
        let (request, readers) = calls.entry((owner, topic)).or_insert_with(|| new_request(topic));
        request.wants.push((*slot, *after));
        readers.push(index);
    }
    let calls = Vec::from_iter(calls.into_iter().map(|((owner, _), call)| (owner, call)));
    let replies =
        join_all(calls.iter().map(|(owner, (request, _))| ask(context, *owner, request))).await;
    let (mut from_log, mut dropped) = (Vec::new(), 0);
    for ((_, (request, readers)), reply) in calls.into_iter().zip(replies) {
        let mut pages = reply.into_iter().flat_map(|TapPages(pages)| pages);
        for (index, (_, after)) in readers.into_iter().zip(request.wants) {
            let Some(page) = pages.next().flatten() else {
                from_log.push(index);
                continue;
            };
            let TapPage { dropped: count, dropped_bytes, .. } = page;
            engine.count_prefiltered(&request.topic, count, dropped_bytes, now_ms as i64);
            dropped += count as usize;
            merge.supply(index, after + page.covered, events_in(page, after, now_ms));
        }
    }
    context.registry.taps.note_read_from_log(merge.fill_only(from_log, &*context.backend).await?);
    Ok(dropped)
}

async fn ask(context: &Context, owner: Option<Session>, request: &TapRead) -> Option<TapPages> {
    if owner? == context.node.session() {
        return Some(context.read_tap(request));
    }
    let call = StreamsCall::ReadTap(request.encode());
    let reply = context.cluster.call(Target::Node(owner?), &call, TIMEOUTS).await;
    TapPages::decode(reply.ok()?.body()).ok()
}

fn events_in(page: TapPage, mut offset: u64, mut received_ms: u64) -> Page {
    Vec::from_iter(page.events.into_iter().map(|event| {
        offset += event.step.0;
        received_ms = received_ms.saturating_add_signed(event.step.1);
        let json = event.json.unwrap_or_else(|| Entry::FILTERED_OUT.into());
        let time_ms = (received_ms as i64).saturating_sub(event.age_ms);
        (
            offset,
            Event { time_ms, ..Event::own(json, None, None, received_ms) },
            event.user.map_or(0, u64::from_le_bytes),
        )
    }))
}
