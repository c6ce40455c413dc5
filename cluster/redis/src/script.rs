//! The Lua scripts, and one call to one of them.

use std::sync::OnceLock;

use redis::{Arg, Cmd, RedisWrite, ToRedisArgs};
use roost_model::Entry;

use crate::engine::Engine;
use crate::records::Records;

/// Room for a command's name, a digest and a count.
const HEAD_BYTES: usize = 64;
/// Room for the keys of most calls, or for their arguments.
const USUAL_COUNT: usize = 8;
const USUAL_BYTES: usize = 256;

pub struct Script {
    source: &'static str,
    /// The text for each engine, and its digest.
    texts: [OnceLock<(String, String)>; 2],
}

impl Script {
    fn text_for(&self, engine: Engine) -> &(String, String) {
        self.texts[engine as usize].get_or_init(|| {
            let text = format!("local ON_KVROCKS = {}\n{}", engine == Engine::Kvrocks, self.source);
            let digest = redis::Script::new(&text).get_hash().into();
            (text, digest)
        })
    }
}

macro_rules! script {
    ($($file:literal),+) => {
        Script {
            source: concat!(
                include_str!("lua/prelude.lua"),
                $(include_str!($file),)+
                "return calls[ARGV[1]]()\n"
            ),
            texts: [OnceLock::new(), OnceLock::new()],
        }
    };
}

pub static APPEND: Script = script!("lua/slots.lua", "lua/bundles.lua", "lua/append.lua");
pub static BOOKINGS: Script =
    script!("lua/periods.lua", "lua/wins.lua", "lua/hours.lua", "lua/bookings.lua");
pub static CONTROL: Script = script!("lua/control.lua");
pub static CURSORS: Script = script!("lua/cursors.lua");
pub static DOCUMENT: Script = script!("lua/document.lua");
pub static DRAWS: Script = script!("lua/periods.lua", "lua/wins.lua", "lua/draws.lua");
pub static MASTER: Script = script!("lua/records.lua", "lua/scans.lua", "lua/master.lua");
pub static PENDING_RECORDS: Script = script!("lua/records.lua", "lua/scans.lua", "lua/pending.lua");
pub static SPEND: Script = script!("lua/periods.lua", "lua/spend.lua");
pub static QUEUE: Script = script!("lua/slots.lua", "lua/queue.lua");
pub static ROSTER: Script = script!("lua/roster.lua");
pub static SHIP: Script = script!("lua/slots.lua", "lua/records.lua", "lua/ship.lua");
pub static TASKS: Script = script!("lua/tasks.lua");
pub static TOPICS: Script = script!("lua/slots.lua", "lua/bundles.lua", "lua/topics.lua");

/// A function of a script, with its keys and arguments in the order in which it takes them.
pub struct Request<'e> {
    script: &'static Script,
    /// What all keys of the shard start with. It holds their hash tag.
    key_start: String,
    /// These two are nameless commands, which keep all their arguments in one buffer.
    keys: Cmd,
    arguments: Cmd,
    /// They follow the arguments. They are borrowed, so that only the command copies them.
    records: Vec<Records<'e>>,
    pub shard: u16,
    /// Its answer counts only once the replicas have its writes.
    pub is_replicated: bool,
    /// Its last argument is whether a `WAIT` follows.
    is_told_of_wait: bool,
}

/// A request that borrows nothing.
pub type Call = Request<'static>;

impl<'e> Request<'e> {
    pub fn new(script: &'static Script, function: &str, shard: u16, key_start: String) -> Self {
        let [keys, arguments] = [(); 2].map(|()| Cmd::with_capacity(USUAL_COUNT, USUAL_BYTES));
        let (records, is_replicated, is_told_of_wait) = Default::default();
        Self { script, key_start, keys, arguments, records, shard, is_replicated, is_told_of_wait }
            .key("state")
            .arg(function)
    }

    /// Makes room for so many more arguments and bytes, as growing a large buffer is slow.
    pub fn reserve(mut self, count: usize, bytes: usize) -> Self {
        let mut roomy = Cmd::with_capacity(count + 1, HEAD_BYTES + bytes);
        parts_of(&self.arguments).for_each(|argument| roomy.write_arg(argument));
        self.arguments = roomy;
        self
    }

    pub fn key(mut self, name: &str) -> Self {
        self.keys.write_arg_fmt(format_args!("{}{name}", self.key_start));
        self
    }

    /// A key that belongs to another keyspace on the same server.
    pub fn key_at(mut self, key_start: &str, name: &str) -> Self {
        self.keys.write_arg_fmt(format_args!("{key_start}{name}"));
        self
    }

    /// The two keys of an indexed hash.
    pub fn indexed(mut self, name: &str) -> Self {
        self = self.key(name);
        self.keys.write_arg_fmt(format_args!("{}{name}:index", self.key_start));
        self
    }

    pub fn arg(mut self, argument: impl ToRedisArgs) -> Self {
        debug_assert!(self.records.is_empty(), "records come last");
        self.arguments.arg(argument);
        self
    }

    pub fn records(mut self, records: Records<'e>) -> Self {
        self.records.push(records);
        self
    }

    pub fn addresses(self, entries: &[&Entry]) -> Self {
        let counted = self.arg(entries.len());
        entries.iter().fold(counted, |call, entry| call.arg(entry.address().as_bytes()))
    }

    pub fn replicated(self) -> Self {
        Self { is_replicated: true, ..self }
    }

    /// A read whose answer counts only once the replicas have what it saw. Its script must write for
    /// that, and is spared the write where there are none.
    pub fn confirmed(self) -> Self {
        Self { is_replicated: true, is_told_of_wait: true, ..self }
    }

    pub fn command(&self, engine: Engine, with_source: bool, has_wait: bool) -> Cmd {
        let (text, digest) = self.script.text_for(engine);
        let (name, script) = if with_source { ("EVAL", text) } else { ("EVALSHA", digest) };
        let told = self.is_told_of_wait.then_some(if has_wait { &b"1"[..] } else { b"0" });
        let parts = || parts_of(&self.keys).chain(parts_of(&self.arguments)).chain(told);
        let sizes =
            parts().map(|part| (1, part.len())).chain(self.records.iter().map(Records::size));
        let (count, bytes) = sizes.fold((3, HEAD_BYTES), |sum, it| (sum.0 + it.0, sum.1 + it.1));
        let mut command = Cmd::with_capacity(count, bytes);
        command.arg(name).arg(script).arg(self.keys.args_iter().len());
        parts().for_each(|part| command.write_arg(part));
        self.records.iter().for_each(|records| records.write_to(engine, &mut command));
        command
    }
}

fn parts_of(command: &Cmd) -> impl Iterator<Item = &[u8]> {
    command.args_iter().filter_map(|argument| match argument {
        Arg::Simple(bytes) => Some(bytes),
        _ => None,
    })
}
