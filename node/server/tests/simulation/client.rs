//! One user, who sends a request at a time and checks each reply.

use std::sync::Arc;

use parking_lot::Mutex;
use roost_failure::{Failure, Outcome};
use roost_model::Table;
use tokio::time::{sleep, timeout};

use crate::cluster::Cluster;
use crate::expectations::{Count, During, Events, Register, ReplicatedKey, Verdict, Write};
use crate::node::{Reply, Request, unknown};
use crate::world::{World, eventually};

pub const REPLICATED_KEYS: [&str; 6] = ["all:0", "all:1", "all:2", "all:3", "all:4", "all:5"];
const HISTORY_LINES: usize = 12;
const COUNT: &str = "count";
const APP_COUNT: &str = "app";
const CART: &str = "cart";
const CLICKS: &str = "f:clicks";

struct Exchange {
    key: String,
    request: Request,
    node: String,
    during: During,
    reply: Reply,
}

pub type ReplicatedKeys = Arc<Mutex<[ReplicatedKey; REPLICATED_KEYS.len()]>>;

pub struct Client {
    cluster: Arc<Cluster>,
    world: Arc<World>,
    user: String,
    /// Read again only now and then, so often out of date.
    table: Table,
    former_table: Table,
    history: Vec<Exchange>,
    count: Count,
    app_count: Count,
    cart: Register,
    events: Events,
    replicated: ReplicatedKeys,
    /// False where the topics may be lost, and their counts with them.
    checks_events: bool,
}

impl Client {
    pub fn new(
        cluster: &Arc<Cluster>,
        user: String,
        replicated: ReplicatedKeys,
        events: bool,
    ) -> Self {
        Self {
            cluster: cluster.clone(),
            world: cluster.world.clone(),
            table: Table::default(),
            former_table: Table::default(),
            history: Vec::new(),
            count: Count::default(),
            app_count: Count::default(),
            cart: Register::default(),
            events: Events::default(),
            checks_events: events,
            user,
            replicated,
        }
    }

    fn key(&self, name: &str) -> String {
        format!("{{{}}}:{name}", self.user)
    }

    pub fn keys(&self) -> [String; 4] {
        [COUNT, APP_COUNT, CART, CLICKS].map(|name| self.key(name))
    }

    pub fn successes(&self) -> usize {
        self.history.iter().filter(|exchange| exchange.reply.is_ok()).count()
    }

    /// The last exchanges on `key`, each after its time.
    pub fn history_of(&self, key: &str) -> Vec<String> {
        let started_ms = self.world.true_ms() - self.world.age().as_millis() as u64;
        let line = |Exchange { request, node, during, reply, .. }: &Exchange| {
            let (from, to) = (during.from_ms - started_ms, during.to_ms - started_ms);
            let reply = reply.as_ref().map_err(|failure| (failure.outcome, &failure.message));
            format!("{from:>6}..{to:<6} {node} {request:?} -> {reply:?}")
        };
        let lines: Vec<_> = self.history.iter().filter(|it| it.key == key).map(line).collect();
        lines[lines.len().saturating_sub(HISTORY_LINES)..].to_vec()
    }

    fn blame(&self, violation: String) -> String {
        let key = self.history.last().map_or("", |exchange| &exchange.key);
        format!("{key}: {violation}\n{}", self.history_of(key).join("\n"))
    }

    /// Like a second router, it sometimes goes back to a table that is long out of date.
    async fn choose_table(&mut self) {
        let has_failed = self.history.last().is_none_or(|exchange| exchange.reply.is_err());
        if self.world.one_in(8) {
            std::mem::swap(&mut self.table, &mut self.former_table);
        } else if has_failed {
            let newest = self.world.table().await;
            if newest.version > self.former_table.version && self.table.version > 0 {
                self.former_table = self.table.clone();
            }
            self.table = newest;
        }
    }

    pub async fn act(&mut self) -> Verdict {
        let world = self.world.clone();
        sleep(world.draw_ms(0..=if world.one_in(10) { 1500 } else { 120 })).await;
        self.choose_table().await;
        let verdict = match world.draw(1..=20) {
            1..=3 => self.use_count(COUNT, Request::Increment).await,
            4..=6 => {
                let thinks = world.draw_ms(0..=if world.one_in(6) { 1500 } else { 30 });
                self.use_count(APP_COUNT, Request::AppIncrement { thinks }).await
            }
            7..=8 => self.use_count(COUNT, Request::ReadUnderTicket).await,
            9 => self.use_count(APP_COUNT, Request::AppGet).await,
            10..=12 => self.write_cart().await,
            13..=15 => self.read_cart().await,
            16..=17 => self.publish(world.draw(1..=30)).await,
            18..=19 => self.read_clicks().await,
            _ => self.write_replicated().await,
        };
        verdict.map_err(|violation| self.blame(violation))
    }

    /// Once the faults have stopped, every request must succeed.
    pub async fn finish(&mut self) -> Verdict {
        self.read_everything().await.map_err(|violation| self.blame(violation))
    }

    async fn read_everything(&mut self) -> Verdict {
        self.table = self.world.table().await;
        let start = self.history.len();
        self.use_count(COUNT, Request::ReadUnderTicket).await?;
        self.use_count(APP_COUNT, Request::Get).await?;
        self.read_cart().await?;
        for id in self.events.in_doubt().into_iter().chain([0]) {
            self.publish(id).await?;
        }
        if let Some(failed) = self.history[start..].iter().find(|it| it.reply.is_err()) {
            return Err(format!("liveness: {:?} got {:?}", failed.request, failed.reply));
        }
        let key = self.key(CLICKS);
        let counted = || async {
            let reply = self.cluster.ask_owner(&key, Request::Get).await;
            self.events.ended_as(number(reply.map_err(|failure| failure.to_string())?))
        };
        if self.checks_events { eventually(counted).await } else { Ok(()) }
    }

    async fn send(&mut self, key: String, request: Request) -> (Reply, During) {
        let from_ms = self.world.true_ms();
        let node = self.cluster.route(&self.table, &key);
        let limit = self.world.draw_ms(500..=5000);
        let reply = match &node {
            Some(node) => timeout(limit, node.ask(&key, request.clone())).await,
            None => Ok(Err(Failure::misdirected("the slot has no owner"))),
        };
        let reply = reply.unwrap_or_else(|_| Err(unknown("the client gave up")));
        let during = During { from_ms, to_ms: self.world.true_ms() };
        self.world.trace((&key, &request, reply.as_ref().map_err(|failure| &failure.message)));
        let node = node.map(|node| node.process.name.clone()).unwrap_or_default();
        self.history.push(Exchange { key, request, node, during, reply: reply.clone() });
        (reply, during)
    }

    async fn use_count(&mut self, name: &str, request: Request) -> Verdict {
        let writes = matches!(request, Request::Increment | Request::AppIncrement { .. });
        let (reply, _) = self.send(self.key(name), request).await;
        let count = if name == COUNT { &mut self.count } else { &mut self.app_count };
        match reply {
            Ok(value) if writes => count.incremented_to(number(value))?,
            Ok(value) => count.saw(number(value))?,
            Err(failure) if writes && is_unknown(&failure) => count.doubt(),
            Err(_) => {}
        }
        Ok(())
    }

    fn draw_write(&self) -> (Write, Request) {
        let world = &self.world;
        if world.one_in(3) {
            return (Write::default(), Request::Delete);
        }
        let value = format!("{}-{}", self.user, self.history.len());
        let expires_at = if world.one_in(3) { world.true_ms() + world.draw(1..=1500) } else { 0 };
        (Write { value: Some(value.clone()), expires_at }, Request::Set { value, expires_at })
    }

    async fn write_cart(&mut self) -> Verdict {
        let (write, request) = self.draw_write();
        match self.send(self.key(CART), request).await {
            (Ok(None), during) if write.value.is_none() => self.cart.saw(None, during)?,
            (Ok(_), _) => self.cart.wrote(write),
            (Err(failure), _) if is_unknown(&failure) => self.cart.doubt(write),
            (Err(_), _) => {}
        }
        Ok(())
    }

    async fn read_cart(&mut self) -> Verdict {
        let request =
            self.world.pick(&[Request::Get, Request::ReadUnderTicket, Request::AppGet]).unwrap();
        match self.send(self.key(CART), request).await {
            (Ok(value), during) => self.cart.saw(value.as_deref(), during),
            (Err(_), _) => Ok(()),
        }
    }

    async fn publish(&mut self, id: u64) -> Verdict {
        let request = Request::Publish { user: self.user.clone(), id };
        match self.send(self.key(CLICKS), request).await.0 {
            Ok(new) if self.checks_events => self.events.published(id, number(new) == 1)?,
            Err(failure) if is_unknown(&failure) => self.events.doubt(id),
            _ => {}
        }
        Ok(())
    }

    async fn read_clicks(&mut self) -> Verdict {
        match self.send(self.key(CLICKS), Request::Get).await.0 {
            Ok(count) if self.checks_events => self.events.saw(number(count)),
            _ => Ok(()),
        }
    }

    async fn write_replicated(&mut self) -> Verdict {
        let index = self.world.draw(0..=REPLICATED_KEYS.len() as u64 - 1) as usize;
        let (write, request) = self.draw_write();
        let (reply, during) = self.send(REPLICATED_KEYS[index].into(), request).await;
        let key = &mut self.replicated.lock()[index];
        match reply {
            Ok(_) => key.wrote(write, during),
            Err(failure) if is_unknown(&failure) => key.doubt(write),
            Err(_) => {}
        }
        Ok(())
    }
}

fn is_unknown(failure: &Failure) -> bool {
    failure.outcome == Outcome::Unknown
}

fn number(value: Option<String>) -> u64 {
    value.map_or(0, |digits| digits.parse().unwrap())
}
