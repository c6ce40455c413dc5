//! The two kinds of server that speak Redis's protocol, and where they differ.

use redis::{Cmd, InfoDict, Pipeline, Value};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Engine {
    /// Redis or Valkey.
    #[default]
    Redis,
    /// Apache Kvrocks, which keeps its data on disk.
    Kvrocks,
}

/// The name of a server's setting, and a value for it.
pub type Setting = (&'static str, &'static str);

impl Engine {
    pub fn of(info: &InfoDict) -> Self {
        if info.contains_key(&"kvrocks_version") { Self::Kvrocks } else { Self::Redis }
    }

    /// The settings under which a crash loses no acknowledged write.
    pub fn durable_settings(self) -> &'static [Setting] {
        match self {
            Self::Redis => &[
                ("appendonly", "yes"),
                ("appendfsync", "always"),
                ("no-appendfsync-on-rewrite", "no"),
            ],
            Self::Kvrocks => &[
                ("rocksdb.write_options.sync", "yes"),
                ("rocksdb.write_options.disable_wal", "no"),
            ],
        }
    }

    /// Says how to change these settings.
    pub fn instructions(self, settings: &[Setting]) -> String {
        let lines = |start: &str| {
            let line = |(name, value): &Setting| format!("\n  {start}{name} {value}");
            String::from_iter(settings.iter().map(line))
        };
        let (commands, file) = (lines("CONFIG SET "), lines(""));
        match self {
            // The commands come first: a restart that turns `appendonly` on starts from an empty file.
            Self::Redis => {
                format!(
                    " Run on it, and on its replicas:{commands}\nThen add to each redis.conf:{file}"
                )
            }
            Self::Kvrocks => {
                format!(" Put this in its kvrocks.conf and its replicas', and restart them:{file}")
            }
        }
    }

    /// Whether a replica, as `INFO` describes it, confirms writes.
    pub fn is_online(self, replica: &str) -> bool {
        match self {
            // `redis-cli --rdb` shows as a replica without a port.
            Self::Redis => replica.contains("state=online") && !replica.contains(",port=0,"),
            // It lists a replica only once the first sync has ended.
            Self::Kvrocks => true,
        }
    }

    /// Kvrocks stores and syncs each command of a script apart, so a crash would leave half a call.
    /// Only a transaction makes them one write.
    pub fn atomically(self, script: Cmd) -> Pipeline {
        let mut commands = Pipeline::new();
        match self {
            Self::Redis => commands.add_command(script),
            Self::Kvrocks => commands.cmd("MULTI").add_command(script).cmd("EXEC"),
        };
        commands
    }

    /// Takes the replies to [`atomically`](Self::atomically), and returns the script's.
    pub fn script_reply(self, replies: &mut impl Iterator<Item = Value>) -> Value {
        let mut next = || replies.next().unwrap_or(Value::Nil);
        match self {
            Self::Redis => next(),
            Self::Kvrocks => match [next(), next(), next()] {
                [error @ Value::ServerError(_), ..] | [_, error @ Value::ServerError(_), _] => {
                    error
                }
                [.., Value::Array(mut results)] => results.pop().unwrap_or(Value::Nil),
                [.., refusal] => refusal,
            },
        }
    }
}
