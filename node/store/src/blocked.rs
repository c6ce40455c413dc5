//! Why the store refuses an operation.

use roost_model::{Place, Slot};

/// Why an operation did not run. It changed nothing and wrote no reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocked {
    /// The slot was never opened, or is frozen or dropped.
    NotHeld(Slot),
    /// The user must be loaded first.
    NotLoaded(Place),
    /// Other nodes hold copies of the key, which must be recalled first.
    Lent(Place),
    /// An earlier attempt at the write may have taken effect.
    InDoubt,
    Full(Shortage),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    Unshipped {
        shard: u16,
    },
    Memory,
    /// The key's queue shard is full, and takes only deletes.
    Backend,
    /// The key's queue shard takes no writes, so no reply may depend on what it lacks.
    Stalled,
}
