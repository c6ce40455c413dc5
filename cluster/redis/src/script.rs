//! The Lua scripts, and one call to one of them.

use std::sync::LazyLock;

use redis::{Arg, Cmd, RedisWrite, ToRedisArgs};
use roost_model::Entry;

/// Room for a command's name, a digest and a count.
const HEAD_BYTES: usize = 64;

pub struct Script {
    source: &'static str,
    digest: LazyLock<String>,
}

macro_rules! script {
    ($($file:literal),+) => {{
        const SOURCE: &str = concat!(
            include_str!("lua/prelude.lua"),
            $(include_str!($file),)+
            "return calls[ARGV[1]]()\n"
        );
        let digest = LazyLock::new((|| redis::Script::new(SOURCE).get_hash().into()) as fn() -> _);
        Script { source: SOURCE, digest }
    }};
}

pub static APPEND: Script = script!("lua/slots.lua", "lua/bundles.lua", "lua/append.lua");
pub static BOOKINGS: Script = script!("lua/days.lua", "lua/wins.lua", "lua/bookings.lua");
pub static CONTROL: Script = script!("lua/control.lua");
pub static CURSORS: Script = script!("lua/cursors.lua");
pub static DOCUMENT: Script = script!("lua/document.lua");
pub static DRAWS: Script = script!("lua/days.lua", "lua/wins.lua", "lua/draws.lua");
pub static MASTER: Script = script!("lua/indexed.lua", "lua/master.lua");
pub static QUEUE: Script = script!("lua/slots.lua", "lua/indexed.lua", "lua/queue.lua");
pub static ROSTER: Script = script!("lua/roster.lua");
pub static TASKS: Script = script!("lua/tasks.lua");
pub static TOPICS: Script = script!("lua/slots.lua", "lua/bundles.lua", "lua/topics.lua");

/// A function of a script, with its keys and arguments in the order in which it takes them.
pub struct Call {
    script: &'static Script,
    /// What all keys of the shard start with. It holds their hash tag.
    key_start: String,
    keys: Vec<String>,
    /// A nameless command, which keeps all its arguments in one buffer.
    arguments: Cmd,
    pub shard: u16,
    /// Its answer counts only once the replicas have its writes.
    pub is_replicated: bool,
}

impl Call {
    pub fn new(script: &'static Script, function: &str, shard: u16, key_start: String) -> Self {
        let (keys, arguments) = (Vec::new(), Cmd::new());
        Self { script, key_start, keys, arguments, shard, is_replicated: false }
            .key("state")
            .arg(function)
    }

    /// Makes room for so many more arguments and bytes, as growing a large buffer is slow.
    pub fn reserve(mut self, count: usize, bytes: usize) -> Self {
        let mut roomy = Cmd::with_capacity(count + 1, HEAD_BYTES + bytes);
        self.arguments().for_each(|argument| roomy.write_arg(argument));
        self.arguments = roomy;
        self
    }

    fn arguments(&self) -> impl Iterator<Item = &[u8]> {
        self.arguments.args_iter().filter_map(|argument| match argument {
            Arg::Simple(bytes) => Some(bytes),
            _ => None,
        })
    }

    pub fn key(mut self, name: &str) -> Self {
        self.keys.push([&self.key_start, name].concat());
        self
    }

    /// The two keys of an indexed hash.
    pub fn indexed(self, name: &str) -> Self {
        let key_start = self.key_start.clone();
        self.indexed_at(&key_start, name)
    }

    /// The two keys of an indexed hash that belongs to another keyspace on the same server.
    pub fn indexed_at(mut self, key_start: &str, name: &str) -> Self {
        self.keys.extend([format!("{key_start}{name}"), format!("{key_start}{name}:index")]);
        self
    }

    pub fn arg(mut self, argument: impl ToRedisArgs) -> Self {
        self.arguments.arg(argument);
        self
    }

    /// A list of addresses and one of records. No address may come twice.
    pub fn entries(self, entries: &[&Entry]) -> Self {
        let counted = self.addresses(entries).arg(entries.len());
        entries.iter().fold(counted, |call, entry| call.arg(entry.encoded()))
    }

    pub fn addresses(self, entries: &[&Entry]) -> Self {
        let counted = self.arg(entries.len());
        entries.iter().fold(counted, |call, entry| call.arg(entry.address().as_bytes()))
    }

    pub fn replicated(self) -> Self {
        Self { is_replicated: true, ..self }
    }

    pub fn command(&self, with_source: bool) -> Cmd {
        let (name, script) = match with_source {
            true => ("EVAL", self.script.source),
            false => ("EVALSHA", self.script.digest.as_str()),
        };
        let count = 3 + self.keys.len() + self.arguments.args_iter().len();
        let key_bytes: usize = self.keys.iter().map(String::len).sum();
        let bytes = HEAD_BYTES + key_bytes + self.arguments().map(<[u8]>::len).sum::<usize>();
        let mut command = Cmd::with_capacity(count, bytes);
        command.arg(name).arg(script).arg(self.keys.len()).arg(&self.keys);
        self.arguments().for_each(|argument| command.write_arg(argument));
        command
    }
}
