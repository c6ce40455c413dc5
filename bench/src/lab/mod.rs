//! Starts Roost and its peers on chosen cores, and measures their CPU time and memory.

mod cluster;
mod describe;
mod disk;
mod idle;
mod machine;
mod meter;
mod peers;
mod relay;
mod settings;
mod stub;

pub use self::cluster::{Durability, Gate, Roost, Topology, await_shipped};
pub use self::describe::version;
pub use self::disk::folder_on_disk;
pub use self::machine::{Core, Lab, Server, command, find_program};
pub use self::meter::{CpuMeter, CpuReading, proc_bytes, resident_bytes, sched_stat};
pub use self::peers::{Persistence, RedisKind, TcpServer};
pub use self::relay::Relay;
pub use self::settings::REPLICATED_PREFIX;
pub use self::stub::stub_server;
