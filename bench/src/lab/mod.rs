//! Starts Roost and its peers on chosen cores, and measures their CPU time and memory.

mod awake;
mod describe;
mod machine;
mod meter;
mod peers;
mod roost;
mod trivial;

pub use self::describe::version;
pub use self::machine::{Core, Lab, Server, command, find};
pub use self::meter::{Accounts, resident_bytes, schedule, size_field};
pub use self::peers::TcpServer;
pub use self::roost::{Durability, Roost, Shape, shipped};
pub use self::trivial::Trivial;
