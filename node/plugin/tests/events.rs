//! Which events reach a plugin, on a node that owns every slot.
#![allow(clippy::unwrap_used)]

use std::sync::Arc;
use std::time::Duration;

use roost_config::Settings;
use roost_core::{Core, CoreOptions, NoPeers};
use roost_embedded::open_in_memory;
use roost_failure::Failure;
use roost_master_sync::{Options, Status};
use roost_model::wire::AppendResult;
use roost_model::{Event, Layout, Packed, Slot, SystemClock, TopicName};
use roost_plugin::{AppendQueue, Appender, NodeHandle, PublishOptions, Subscription};
use tokio::spawn;

async fn serving_node() -> (Arc<NodeHandle>, Appender) {
    let (backend, clock) = (open_in_memory(&Layout::default()), Arc::new(SystemClock));
    let (name, address, siblings) = ("a".into(), String::new(), Arc::default());
    let peers = Arc::new(NoPeers);
    let options = CoreOptions {
        name,
        address,
        seed: 1,
        sabotage: None,
        siblings,
        peers,
        live: Default::default(),
    };
    let core = Core::new(backend.clone(), clock.clone(), &Settings::default(), options);
    let (own, long) = (core.clone(), Duration::from_secs(60));
    spawn(async move {
        let options = Options {
            lease: long,
            flush_every: long,
            tombstone_horizon: long,
            retention: long,
            retention_bytes: None,
        };
        let status = Status::default();
        let master_sync = roost_master_sync::run(
            &*backend,
            clock,
            options,
            &status,
            Box::pin(std::future::pending()),
        );
        tokio::join!(master_sync, own.keep_lease(), own.follow_table());
    });
    let (node, appender) = NodeHandle::new(core);
    while node.hold_slot(Slot::FIRST).is_err() {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    (node, appender)
}

fn subscribe(node: &NodeHandle, topic: &str) -> AppendQueue {
    let ((queue, received), topics) =
        (AppendQueue::new(usize::MAX), [TopicName::parse(topic).unwrap()].into());
    node.subscribe(Subscription { subscriber: None, topics, queue, validators: [].into() });
    received
}

async fn publish(node: &NodeHandle, topic: &str) -> Result<Vec<AppendResult>, Failure> {
    let events = vec![(Slot::FIRST, Packed::of([&Event::own("{}".into(), None, None, 0)]))];
    Ok(node
        .publish(TopicName::parse(topic).unwrap(), events, PublishOptions::default())
        .await?
        .outcomes)
}

/// Appends what the plugin gets next, and gives the number of its events and the topic's head.
async fn take(node: &NodeHandle, queue: &mut AppendQueue) -> (usize, Option<u64>) {
    let (mut appends, turn) = queue.next().await;
    let answers = node.append(node.backend(), &mut appends).await;
    let head = match answers.as_deref() {
        Ok([roost_backend::Appended::Done { head, .. }]) => Some(*head),
        _ => None,
    };
    queue.answer(turn, answers);
    (appends[0].events.len(), head)
}

#[tokio::test]
async fn only_the_events_of_subscribed_topics_go_through_the_plugin() {
    let (node, appender) = serving_node().await;
    spawn(appender.run());
    let mut queue = subscribe(&node, "read");
    assert_eq!(publish(&node, "unread").await, Ok(vec![AppendResult::Appended(1)]));
    assert!(queue.try_next().is_none());
    let (outcomes, taken) = tokio::join!(publish(&node, "read"), take(&node, &mut queue));
    assert_eq!((outcomes, taken), (Ok(vec![AppendResult::Appended(1)]), (1, Some(1))));
    assert_eq!(node.topic_profiles().len(), 2);
}

#[tokio::test]
async fn a_plugin_that_subscribes_during_an_append_learns_of_it_before_the_reply() {
    let (node, appender) = serving_node().await;
    let late_subscriber = async {
        let mut queue = subscribe(&node, "t");
        spawn(appender.run());
        take(&node, &mut queue).await
    };
    let (outcomes, taken) = tokio::join!(biased; publish(&node, "t"), late_subscriber);
    assert_eq!((outcomes, taken), (Ok(vec![AppendResult::Appended(1)]), (0, Some(1))));
}

#[tokio::test]
async fn stored_events_are_confirmed_though_a_new_subscriber_finds_the_log_full() {
    let (node, appender) = serving_node().await;
    let late_subscriber = async {
        let mut queue = subscribe(&node, "t");
        spawn(appender.run());
        let (_, turn) = queue.next().await;
        queue.answer(turn, Ok(vec![roost_backend::Appended::Full]));
    };
    let (outcomes, ()) = tokio::join!(biased; publish(&node, "t"), late_subscriber);
    assert_eq!(outcomes, Ok(vec![AppendResult::Appended(1)]));
}
