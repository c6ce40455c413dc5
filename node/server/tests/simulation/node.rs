//! The production core and task host in a simulated process, called as the front and sockets do.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use roost_config::LiveSettings;
use roost_core::{Core, CoreOptions, Sabotage};
use roost_failure::{Failure, Kind};
use roost_host::TaskHost;
use roost_jsflow::TaskSet;
use roost_model::wire::{AppendResult, KeyValue};
use roost_model::{Event, Packed, Place, TopicName};
use roost_plugin::{NodeHandle, PublishOptions};
use roost_store::{Counters, Dependency, Item};
use tokio::time::sleep;

use crate::link::Link;
use crate::peers::SimulatedPeers;
use crate::process::Process;
use crate::socket::op_in;
use crate::world::{World, ms, text};

const TASK: &str = r#"register task Clicks {
  window("clicks", range 1 hours, every event)
  -> group by u = $.user into {user: u, value: count($)}
  -> tofeature("clicks");
}"#;

static TASKS: LazyLock<TaskSet> =
    LazyLock::new(|| TaskSet::parse(&[("clicks.jsflow".into(), TASK.into())]).unwrap());

#[derive(Clone, Debug, Hash)]
pub enum Request {
    /// The built-in counter. Answers with the new count.
    Increment,
    /// An app that reads a number, thinks, and writes it back one higher with `noreply`.
    AppIncrement {
        thinks: Duration,
    },
    /// An app that shows a value.
    AppGet,
    ReadUnderTicket,
    Get,
    Set {
        value: String,
        expires_at: u64,
    },
    /// Answers with something if there was a live value.
    Delete,
    /// A command for a node that need not own its key. Answers with its reply.
    Anywhere(String),
    /// Answers with the number of events that were new.
    Publish {
        user: String,
        id: u64,
    },
}

pub type Reply = Result<Option<String>, Failure>;
/// A command's result, and what a reply that shows it must wait for.
type Ran<T> = Result<(T, Option<Dependency>), Failure>;

pub struct Node {
    pub process: Arc<Process>,
    pub core: Arc<Core>,
    /// Set once the node listens.
    publisher: OnceLock<Arc<NodeHandle>>,
    has_closed_sockets: AtomicBool,
    /// The app keeps its own read-modify-writes on a user apart, as Roost does not.
    app_locks: [tokio::sync::Mutex<()>; 64],
}

impl Node {
    pub fn start(world: &Arc<World>, name: &str, sabotage: Option<Sabotage>) -> Arc<Self> {
        let process = Process::new(world, name);
        let (seed, siblings) = (world.draw(0..=u64::MAX), Default::default());
        let peers = Arc::new(SimulatedPeers(process.clone()));
        let options = CoreOptions {
            name: name.into(),
            address: name.into(),
            seed,
            sabotage,
            siblings,
            peers,
            live: LiveSettings::new(world.settings.clone()),
        };
        let link = Arc::new(Link(process.clone()));
        let core = Core::new(link, process.clone(), &world.settings, options);
        let app_locks = std::array::from_fn(|_| tokio::sync::Mutex::new(()));
        let (publisher, has_closed_sockets) = Default::default();
        let node = Arc::new(Self { process, core, publisher, has_closed_sockets, app_locks });
        world.nodes.lock().push(Arc::downgrade(&node));
        node.process.spawn(node.clone().boot());
        node
    }

    async fn boot(self: Arc<Self>) {
        let pulled = self.core.load_replicated().await;
        let (publisher, appender) = NodeHandle::new(self.core.clone());
        let (host, keeper, _) = TaskHost::new(publisher.clone(), TASKS.clone());
        self.process.spawn(appender.run());
        self.process.spawn(host.run());
        self.process.spawn(keeper.run());
        self.run(|core| async move { core.keep_lease().await });
        self.run(|core| async move { core.follow_table().await });
        self.run(|core| async move { core.warm_slots().await });
        self.run(|core| async move { core.load_arriving_slots().await });
        self.run(|core| async move { core.pull_replicated(pulled).await });
        self.run(|core| async move { core.run_upkeep().await });
        self.run(|core| async move { core.ship().await });
        self.run(|core| async move { core.hold_copies().await });
        let _ = self.publisher.set(publisher);
    }

    fn run<F: Future<Output = ()> + Send + 'static>(&self, work: impl FnOnce(Arc<Core>) -> F) {
        self.process.spawn(work(self.core.clone()));
    }

    /// An app may work on after its client gave up, and block its user if the slot has moved.
    pub fn is_app_idle(&self) -> bool {
        self.app_locks.iter().all(|lock| lock.try_lock().is_ok())
    }

    /// Stops as a node does on SIGTERM.
    pub async fn stop(self: &Arc<Self>) {
        let (node, lingers) = (self.clone(), self.process.world.draw_ms(0..=300));
        let stopping = self.process.spawn(async move {
            node.core.hand_over().await;
            node.core.close_slots().await;
            node.has_closed_sockets.store(true, Ordering::Relaxed);
            let _ = node.core.leave().await;
            sleep(lingers).await;
        });
        let _ = stopping.await;
        self.process.crash();
    }

    pub async fn ask(self: &Arc<Self>, key: &str, request: Request) -> Reply {
        if self.process.is_dead() || self.publisher.get().is_none() {
            return Err(Failure::misdirected("connection refused"));
        }
        let (node, key) = (self.clone(), key.to_owned());
        match self.process.spawn(async move { node.serve(&key, request).await }).await {
            Ok(reply) => reply,
            Err(ended) if ended.is_panic() => std::panic::resume_unwind(ended.into_panic()),
            Err(_) => Err(unknown("the connection broke")),
        }
    }

    async fn serve(&self, key: &str, request: Request) -> Reply {
        let (core, store) = (&self.core, &self.core.store);
        let place = core.layout().place_of_key(key.as_bytes());
        if self.has_closed_sockets.load(Ordering::Relaxed) {
            return Err(Failure::misdirected("connection refused"));
        }
        let since = core.since();
        let (reply, dependency) = match request {
            Request::Increment | Request::ReadUnderTicket => {
                return self.count(key, place.unwrap(), request).await;
            }
            Request::AppIncrement { thinks } => return self.app(key, place.unwrap(), thinks).await,
            Request::AppGet => return self.app_get(key, place.unwrap()).await,
            Request::Publish { user, id } => return self.publish(place.unwrap(), &user, id).await,
            Request::Anywhere(command) => return self.run_anywhere(&command).await.map(Some),
            Request::Get => self.get(key).await?,
            Request::Set { value, expires_at } => {
                let pair = KeyValue { key: key.into(), value: value.into(), flags: 0, expires_at };
                core.operate(place, |now_ms| store.put(&pair, now_ms)).await?;
                (None, Some(store.gated_writes(core.shard_of(place))))
            }
            Request::Delete => {
                let (reply, dependency) = self.command(&format!("delete {key}\r\n")).await?;
                ((reply == "DELETED\r\n").then(|| "deleted".into()), dependency)
            }
        };
        core.note_write();
        core.pass(since, dependency.as_slice()).await?;
        Ok(reply)
    }

    async fn count(&self, key: &str, place: Place, request: Request) -> Reply {
        let (core, store) = (&self.core, &self.core.store);
        let ticket = core.admit(place)?;
        let count = core.attempt(|now_ms| match request {
            Request::Increment => {
                Ok(store.add(key.as_bytes(), place, 1, 0, now_ms)?.map(|count| count.to_string()))
            }
            _ => store.read(key.as_bytes(), place, now_ms, value_of),
        });
        let count = count.await?;
        core.note_write();
        ticket.pass(store.dependency_on(key.as_bytes(), place)).await?;
        Ok(count)
    }

    /// Until a planned move, the socket runs a request's commands here or nowhere. After one, this
    /// node's lock no longer keeps the user's other requests out, so it adds and does not set.
    async fn app(&self, key: &str, place: Place, thinks: Duration) -> Reply {
        let (gate, ticket) = (self.core.app_gate(place), self.core.admit_to_app(place)?);
        let lock = self.app_locks[place.tag as usize % self.app_locks.len()].lock().await;
        let count = self.get(key).await?.0.map_or(0, |count| count.parse::<u64>().unwrap());
        sleep(thinks).await;
        let mut count = (count + 1).to_string();
        if self.core.node_pinning(place).is_none() {
            let added = self.run_anywhere(&format!("ma {key} N0 J1 v\r\n")).await?;
            count = added.lines().nth(1).ok_or(Failure::unavailable("it was refused"))?.into();
            self.process.world.moved_requests.fetch_add(1, Ordering::Relaxed);
        } else {
            let set = format!("set {key} 0 0 {} noreply\r\n{count}\r\n", count.len());
            match self.command(&set).await {
                Ok(_) => self.core.note_write(),
                Err(_) => self.core.note_silent_refusal(Some(place)),
            }
        }
        drop(lock);
        sleep(ms(1)).await;
        gate.pass().await?;
        ticket.check_valid().map(|()| Some(count))
    }

    async fn app_get(&self, key: &str, place: Place) -> Reply {
        let (gate, ticket) = (self.core.app_gate(place), self.core.admit_to_app(place)?);
        let (value, _) = self.get(key).await?;
        gate.pass().await?;
        ticket.check_valid().map(|()| value)
    }

    async fn get(&self, key: &str) -> Ran<Option<String>> {
        let (reply, dependency) = self.command(&format!("mg {key} v\r\n")).await?;
        Ok((reply.lines().nth(1).map(String::from), dependency))
    }

    pub async fn command(&self, command: &str) -> Ran<String> {
        let (core, counters, mut out) = (&self.core, Counters::default(), Vec::new());
        let op = op_in(command);
        let position = core.store.locate(op.key());
        let execute = |now| core.store.execute(&op, position, now, &counters, &mut out, usize::MAX);
        let dependency = core.operate(position.place, execute).await?.dependency;
        dependency.inspect(|&dependency| core.note_access(position.user(), dependency));
        Ok((text(&out), dependency))
    }

    async fn publish(&self, place: Place, user: &str, id: u64) -> Reply {
        let json = format!(r#"{{"user":"{user}","id":{id}}}"#);
        let event = Event::from_json(&json, None, self.process.world.true_ms()).unwrap();
        let (publisher, topic) = (self.publisher.get().unwrap(), TopicName::parse("clicks"));
        let batches = vec![(place.slot, Packed::of([&event]))];
        let published =
            publisher.publish(topic.unwrap(), batches, PublishOptions::default()).await?;
        match published.outcomes[..] {
            [AppendResult::Appended(_)] => Ok(Some("1".into())),
            [AppendResult::Repeat(_)] => Ok(Some("0".into())),
            [AppendResult::Refused] => Err(Failure::misdirected("the slot is elsewhere")),
            _ => Err(unknown("the event may have been appended")),
        }
    }
}

fn value_of(item: Option<Item<'_>>) -> Option<String> {
    item.map(|item| text(item.value))
}

pub fn unknown(message: &'static str) -> Failure {
    Failure::unknown(Kind::BadGateway, message)
}
