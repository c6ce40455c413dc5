//! The tasks of examples/features, and the value that each must give, computed from the events.

use std::collections::HashSet;

use serde_json::Value;

use super::history::{DAY_MS, Entity, Event, HOUR_MS, History, Topic};

pub const USER_TASKS: &str = include_str!("../../../../examples/features/users.jsflow");
pub const RATE_TASKS: &str = include_str!("../../../../examples/features/rates.jsflow");
pub const COMPACT_TASKS: &str = include_str!("../../../../examples/features/compact.jsflow");

/// Floats may be summed in another order.
const ROUNDING: f64 = 1e-8;

#[derive(Debug)]
pub enum Expected {
    /// An absent value is null.
    Exactly(Value),
    Between(f64, f64),
}

impl Expected {
    pub fn admits(&self, value: &Value) -> bool {
        match *self {
            Self::Exactly(ref expected) => value == expected,
            Self::Between(low, high) => value.as_f64().is_some_and(|it| (low..=high).contains(&it)),
        }
    }

    fn near(value: f64, margin: f64) -> Self {
        let margin = margin + ROUNDING * (1.0 + value);
        Self::Between(value - margin, value + margin)
    }
}

#[derive(Clone, Copy)]
pub struct Feature {
    pub name: &'static str,
    pub entity: Entity,
    topic: Topic,
    range_ms: Option<i64>,
    precision_ms: Option<i64>,
    /// It gets the events that count, of which there is at least one, and the moment.
    value: fn(&[&Event], i64) -> Expected,
}

impl Feature {
    const fn new(name: &'static str, topic: Topic, value: fn(&[&Event], i64) -> Expected) -> Self {
        Self { name, entity: Entity::User, topic, range_ms: None, precision_ms: None, value }
    }

    const fn over(self, range_ms: i64) -> Self {
        Self { range_ms: Some(range_ms), ..self }
    }

    const fn precision(self, precision_ms: i64) -> Self {
        Self { precision_ms: Some(precision_ms), ..self }
    }

    const fn by(self, entity: Entity) -> Self {
        Self { entity, ..self }
    }

    /// Writes a task that keeps this feature for each user.
    pub fn task(&self, aggregate: &str) -> String {
        let (name, topic) = (self.name, self.topic.name());
        let range = self.range_ms.map_or("forever".into(), |range| format!("{range} ms"));
        let precision =
            self.precision_ms.map_or(String::new(), |it| format!(", precision {it} ms"));
        format!(
            r#"register task Measured {{
                 window("{topic}", range {range}, every event{precision})
                 -> group by $.user into {{$.user, value: {aggregate}}}
                 -> tofeature("{name}");
               }}"#
        )
    }

    pub fn key(&self, number: usize) -> String {
        match (self.name, self.entity.name(number)) {
            (name, user) if self.entity == Entity::User => format!("{{{user}}}:f:{name}"),
            (name, key) => format!("{name}:{key}"),
        }
    }

    pub fn expected(&self, history: &History, number: usize, at_ms: i64) -> Expected {
        let tile_end = |ts: i64| self.precision_ms.map_or(ts, |tile| ts - ts % tile + tile);
        let counts = |event: &&Event| {
            event.topic == self.topic
                && self.range_ms.is_none_or(|range| at_ms < tile_end(event.ts) + range)
        };
        let so_far = history.events_of(self.entity, number).take_while(|event| event.ts <= at_ms);
        match &Vec::from_iter(so_far.filter(counts))[..] {
            [] => Expected::Exactly(Value::Null),
            events => (self.value)(events, at_ms),
        }
    }
}

pub const VIEWS_30D: Feature = Feature::new("views_30d", Topic::Views, count).over(30 * DAY_MS);
pub const SPEND_7D: Feature = Feature::new("spend_7d", Topic::Orders, spend).over(7 * DAY_MS);
pub const HOURLY_SPEND_7D: Feature = SPEND_7D.precision(HOUR_MS);

pub const USER_FEATURES: [Feature; 8] = [
    Feature::new("views_1h", Topic::Views, count).over(HOUR_MS),
    VIEWS_30D,
    SPEND_7D,
    Feature::new("purchases", Topic::Orders, count),
    Feature::new("last_items", Topic::Views, last_items),
    Feature::new("categories_30d", Topic::Views, categories).over(30 * DAY_MS),
    Feature::new("last_visit", Topic::Views, last_visit),
    Feature::new("interest", Topic::Views, interest),
];

pub const RATES: [Feature; 2] = [
    Feature::new("item_click_rate", Topic::Views, click_rate).by(Entity::Item).over(7 * DAY_MS),
    Feature::new("site_click_rate", Topic::Views, click_rate)
        .by(Entity::Site)
        .over(DAY_MS)
        .precision(HOUR_MS),
];

pub const COMPACT_FEATURES: [Feature; 5] = [
    Feature::new("views_7d", Topic::Views, count).over(7 * DAY_MS).precision(HOUR_MS),
    Feature::new("spend_14d", Topic::Orders, spend).over(14 * DAY_MS).precision(DAY_MS),
    Feature::new("price_stddev", Topic::Orders, price_stddev),
    Feature::new("price_p90_14d", Topic::Orders, price_p90).over(14 * DAY_MS).precision(DAY_MS),
    Feature::new("items_seen", Topic::Views, items_seen),
];

fn count(events: &[&Event], _: i64) -> Expected {
    Expected::Exactly(events.len().into())
}

fn total_price(events: &[&Event]) -> f64 {
    events.iter().map(|event| event.price()).sum()
}

fn spend(events: &[&Event], _: i64) -> Expected {
    Expected::near(total_price(events), 0.0)
}

fn last_items(events: &[&Event], _: i64) -> Expected {
    let last = &events[events.len().saturating_sub(10)..];
    Expected::Exactly(last.iter().map(|event| Entity::Item.name(event.item)).collect())
}

fn distinct(events: &[&Event], of: fn(&Event) -> usize) -> usize {
    events.iter().map(|event| of(event)).collect::<HashSet<_>>().len()
}

fn categories(events: &[&Event], _: i64) -> Expected {
    Expected::Exactly(distinct(events, Event::category).into())
}

fn last_visit(events: &[&Event], _: i64) -> Expected {
    Expected::Exactly(events.last().map(|event| event.ts).into())
}

/// The value may be that of up to a 32nd of the half-life ago.
fn interest(events: &[&Event], at_ms: i64) -> Expected {
    let worth = |event: &&Event| {
        let half_lives = (at_ms - event.ts) as f64 / (7 * DAY_MS) as f64;
        (if event.clicked { 5.0 } else { 1.0 }) / half_lives.exp2()
    };
    let exact: f64 = events.iter().map(worth).sum();
    Expected::Between(exact * (1.0 - ROUNDING), exact * (1.0_f64 / 32.0).exp2() * (1.0 + ROUNDING))
}

fn click_rate(events: &[&Event], _: i64) -> Expected {
    let clicks = events.iter().filter(|event| event.clicked).count();
    Expected::near(clicks as f64 / events.len() as f64, 0.0)
}

fn price_stddev(events: &[&Event], _: i64) -> Expected {
    if events.len() < 2 {
        return Expected::Exactly(Value::Null);
    }
    let mean = total_price(events) / events.len() as f64;
    let squares: f64 = events.iter().map(|event| (event.price() - mean).powi(2)).sum();
    Expected::near((squares / (events.len() - 1) as f64).sqrt(), 0.0)
}

fn price_p90(events: &[&Event], _: i64) -> Expected {
    let mut prices = Vec::from_iter(events.iter().map(|event| event.price()));
    prices.sort_by(f64::total_cmp);
    let exact = prices[(9 * prices.len()).div_ceil(10) - 1];
    Expected::near(exact, 0.008 * exact)
}

fn items_seen(events: &[&Event], _: i64) -> Expected {
    let exact = distinct(events, |event| event.item) as f64;
    Expected::near(exact, 2.0 + 0.03 * exact)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flow::workload::history::Shape;

    #[test]
    fn an_event_counts_until_its_range_or_that_of_its_tile_has_passed() {
        let history =
            History::new(Shape { users: 1, events: 1, orders_percent: 100, ..Shape::SMALL });
        let (ts, price) = (history.events[0].ts, history.events[0].price().into());
        let tile_end = (ts / HOUR_MS + 1) * HOUR_MS;
        for (feature, from) in [(SPEND_7D, ts), (HOURLY_SPEND_7D, tile_end)] {
            let moments = [ts - 1, ts, from + 7 * DAY_MS - 1, from + 7 * DAY_MS];
            let counts = moments.map(|at| feature.expected(&history, 0, at).admits(&price));
            assert_eq!(counts, [false, true, true, false]);
        }
    }
}
