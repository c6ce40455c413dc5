//! A node's resident memory as traffic ends, over what it held before it had tasks or events.

use std::time::Instant;

use anyhow::Result;

use super::features::{Feature, HOURLY_SPEND_7D, SPEND_7D, USER_FEATURES, USER_TASKS, VIEWS_30D};
use super::history::{Entity, History, Shape};
use super::shop::Shop;
use crate::flow::options::Options;
use crate::lab::{Lab, resident_bytes};
use crate::report::{Samples, Section, Target, rounded};
use crate::stats::MIB;

/// A busy user's events in a week. They leave few of its hours empty.
const BUSY_USERS_EVENTS: usize = 500;

pub async fn per_event(lab: &Lab, options: &Options, section: &mut Section) -> Result<()> {
    let shape = Shape::of(options);
    let history = History::new(Shape { events: 2 * shape.events, orders_percent: 0, ..shape });
    let tasks = (&*VIEWS_30D.task("count($)"), &[VIEWS_30D][..]);
    let bytes = growth(lab, options, section, tasks, &history).await?;
    let figure = Samples::of([bytes / history.events.len() as f64]);
    section.judge("node bytes an event", figure, section.target);
    Ok(())
}

pub async fn per_user(lab: &Lab, options: &Options, section: &mut Section) -> Result<()> {
    let history = History::new(Shape::of(options));
    let bytes = growth(lab, options, section, (USER_TASKS, &USER_FEATURES), &history).await?;
    let figure = Samples::of([bytes / history.count(Entity::User) as f64]);
    section.judge("node bytes a user", figure, section.target);
    Ok(())
}

/// An exact window must grow past the bound, or the node's buffers hide all growth at these sizes.
pub async fn with_precision(lab: &Lab, options: &Options, section: &mut Section) -> Result<()> {
    let shape = Shape::of(options);
    let events = shape.events.div_ceil(2);
    let users = events.div_ceil(BUSY_USERS_EVENTS);
    let busy = Shape { users, events, days: 7, orders_percent: 100, skew: 1, ..shape };
    let cases: [(_, &'static [Feature], _); 2] = [
        ("with precision", &[HOURLY_SPEND_7D], section.target),
        ("exact, as a control", &[SPEND_7D], Target::at_least(1.2)),
    ];
    for (name, features, target) in cases {
        let (task, mut bytes) = (features[0].task("sum($.price)"), Vec::new());
        section.notes.push(format!("{name}:"));
        for events in [events, 10 * events] {
            let history = History::new(Shape { events, ..busy });
            let grown = growth(lab, options, section, (&task, features), &history).await?;
            bytes.push(Samples::of([grown]));
        }
        let case = format!("{name}, memory at 10 times the events / at 1");
        section.judge(&case, bytes[1].ratio_to(&bytes[0]), target);
    }
    Ok(())
}

/// Publishes a history to a new cluster of one node, and checks all the values afterwards.
async fn growth(
    lab: &Lab,
    options: &Options,
    section: &mut Section,
    (tasks, features): (&str, &'static [Feature]),
    history: &History,
) -> Result<f64> {
    let mut shop = Shop::start(lab, options, 1).await?;
    let node = shop.roost.node().id();
    let idle = resident_bytes(node)?;
    shop.admin.submit(tasks).await?;
    let started = Instant::now();
    shop.publish(&history.events).await?;
    let (grown, took) = (resident_bytes(node)? - idle, started.elapsed());
    let values = shop.check(features, history).await?;
    let redis = resident_bytes(shop.roost.redis().server.id())?;
    let [idle, added, later, redis] =
        [idle, grown, resident_bytes(node)? - idle, redis].map(|bytes| rounded(bytes / MIB));
    section.notes.extend([
        format!("{}; published in {} s", history.note(), rounded(took.as_secs_f64())),
        format!(
            "  MiB: idle node {idle}, {added} more as traffic ended, and {later} more once all \
             {values} values were read and right; Redis {redis}"
        ),
    ]);
    // A node that has not grown was not measured, and no bound admits NaN.
    Ok(if grown > 0.0 { grown } else { f64::NAN })
}
