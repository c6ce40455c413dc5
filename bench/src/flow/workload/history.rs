//! Seeded views and orders of a shop's users, which end at the present.

use std::time::{SystemTime, UNIX_EPOCH};

use fastrand::Rng;

use crate::flow::options::Options;

pub const HOUR_MS: i64 = 3_600_000;
pub const DAY_MS: i64 = 24 * HOUR_MS;
const ITEMS: usize = 5000;
const CATEGORIES: usize = 50;
const SITES: usize = 20;
const CLICKED_PERCENT: u8 = 5;

pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}

#[derive(Clone, Copy, PartialEq)]
pub enum Topic {
    Views,
    Orders,
}

impl Topic {
    pub const ALL: [Self; 2] = [Self::Views, Self::Orders];

    pub fn name(self) -> &'static str {
        match self {
            Self::Views => "views",
            Self::Orders => "orders",
        }
    }

    /// Writes those of `events` that are this topic's as JSON Lines.
    pub fn json_lines(self, events: &[Event]) -> String {
        let own = events.iter().filter(|event| event.topic == self);
        own.map(|event| format!("{{{}}}\n", event.fields())).collect()
    }
}

/// What a feature is about.
#[derive(Clone, Copy, PartialEq)]
pub enum Entity {
    User,
    Item,
    Site,
}

impl Entity {
    /// Users have the ids of generated bid requests.
    pub fn name(self, number: usize) -> String {
        match self {
            Self::User => format!("u{number:010}"),
            Self::Item => format!("item-{number}"),
            Self::Site => format!("site-{number}"),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Event {
    pub topic: Topic,
    pub ts: i64,
    pub user: usize,
    pub item: usize,
    site: usize,
    pub clicked: bool,
    cents: u32,
}

impl Event {
    pub fn category(&self) -> usize {
        self.item % CATEGORIES
    }

    pub fn price(&self) -> f64 {
        f64::from(self.cents) / 100.0
    }

    /// Writes the event's JSON, without its braces.
    pub fn fields(&self) -> String {
        let (user, item) = (Entity::User.name(self.user), Entity::Item.name(self.item));
        let common = format!(r#""user":"{user}","ts":{},"item":"{item}""#, self.ts);
        match self.topic {
            Topic::Orders => format!(r#"{common},"price":{:.2}"#, self.price()),
            Topic::Views => format!(
                r#"{common},"category":"category-{}","site":"{}","clicked":{}"#,
                self.category(),
                Entity::Site.name(self.site),
                self.clicked
            ),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub seed: u64,
    pub users: usize,
    pub events: usize,
    pub days: i64,
    pub orders_percent: u8,
    /// At 1 all users are equally busy. At 3, a hundredth of them has a fifth of the events.
    pub skew: i32,
}

impl Shape {
    pub fn of(options: &Options) -> Self {
        let (users, events) = (options.scaled(options.users), options.scaled(options.events));
        Self { seed: options.seed, users, events, days: 30, orders_percent: 10, skew: 3 }
    }
}

fn draw(random: &mut Rng, count: usize, skew: i32) -> usize {
    (random.f64().powi(skew) * count as f64) as usize
}

pub struct History {
    shape: Shape,
    random: Rng,
    /// They are in the order of their times.
    pub events: Vec<Event>,
    /// For each kind of entity, and each one of that kind, the positions of its events.
    positions: [Vec<Vec<u32>>; 3],
}

impl History {
    /// Every user has an event, as long as there are no fewer events than users.
    pub fn new(shape: Shape) -> Self {
        let shape = Shape { users: shape.users.min(shape.events), ..shape };
        let positions = [shape.users, ITEMS, SITES].map(|count| vec![Vec::new(); count]);
        let random = Rng::with_seed(shape.seed);
        let mut history = Self { shape, random, events: Vec::new(), positions };
        let mut users = history.draw_users(shape.events - shape.users);
        users.extend(0..shape.users);
        history.random.shuffle(&mut users);
        history.spread(&users, now_ms() - shape.days * DAY_MS);
        history
    }

    pub fn draw_users(&mut self, count: usize) -> Vec<usize> {
        (0..count).map(|_| draw(&mut self.random, self.shape.users, self.shape.skew)).collect()
    }

    /// Adds an event for each of `users`, between the last event and now, and returns those.
    pub fn extend(&mut self, users: &[usize]) -> &[Event] {
        let first = self.events.len();
        self.spread(users, self.events.last().map_or(0, |last| last.ts + 1));
        &self.events[first..]
    }

    fn spread(&mut self, users: &[usize], from_ms: i64) {
        let step = (now_ms() - from_ms).max(0) as f64 / users.len() as f64;
        let random = &mut self.random;
        for (index, &user) in users.iter().enumerate() {
            let is_order = random.u8(..100) < self.shape.orders_percent;
            let event = Event {
                topic: if is_order { Topic::Orders } else { Topic::Views },
                ts: from_ms
                    + (index as f64 * step) as i64
                    + random.i64(..).rem_euclid(1.max(step as i64)),
                user,
                item: draw(random, ITEMS, 3),
                site: draw(random, SITES, 2),
                clicked: random.u8(..100) < CLICKED_PERCENT,
                cents: 100 + draw(random, 50_000, 3) as u32,
            };
            for (positions, number) in self.positions.iter_mut().zip([user, event.item, event.site])
            {
                positions[number].push(self.events.len() as u32);
            }
            self.events.push(event);
        }
    }

    pub fn count(&self, entity: Entity) -> usize {
        self.positions[entity as usize].len()
    }

    pub fn events_of(&self, entity: Entity, number: usize) -> impl Iterator<Item = &Event> {
        self.positions[entity as usize][number].iter().map(|&at| &self.events[at as usize])
    }

    pub fn note(&self) -> String {
        let users = self.count(Entity::User);
        let busiest = self.positions[Entity::User as usize].iter().map(Vec::len).max().unwrap_or(0);
        let (events, days) = (self.events.len(), self.shape.days);
        format!("{events} events of {users} users over {days} days; the busiest has {busiest}")
    }
}

#[cfg(test)]
impl Shape {
    pub const SMALL: Self =
        Self { seed: 1, users: 500, events: 5000, days: 30, orders_percent: 10, skew: 3 };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_history_is_seeded_ordered_and_skewed_and_leaves_no_user_out() {
        let [history, again] = [(); 2].map(|()| History::new(Shape::SMALL));
        let drawn = |it: &History| Vec::from_iter(it.events.iter().map(|it| (it.user, it.item)));
        assert_eq!(drawn(&history), drawn(&again));
        assert!(history.events.is_sorted_by(|earlier, later| earlier.ts < later.ts));
        let (first, last) = (history.events[0].ts, history.events[4999].ts);
        assert!(last <= now_ms() && last - first > 30 * DAY_MS - HOUR_MS);
        let counts = Vec::from_iter((0..500).map(|it| history.events_of(Entity::User, it).count()));
        assert!(!counts.contains(&0));
        assert!((900..1100).contains(&counts[..5].iter().sum::<usize>()), "{counts:?}");
    }
}
