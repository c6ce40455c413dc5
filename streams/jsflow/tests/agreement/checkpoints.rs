//! Keeps snapshots as a node does: in a backend, as parts and a head.

use std::sync::Arc;

use futures_util::FutureExt;
use roost_backend::{Backend, CheckpointWrite};
use roost_host::checkpoint::{Checkpoint, Head, put_all};
use roost_jsflow::Engine;
use roost_model::{Layout, Slot, StateId};

use crate::outcome::Checked;

/// Gives the writes that take a head to an engine's checkpoint. Tests plant faults here.
pub type Save = fn(&Engine, &mut Head) -> Vec<CheckpointWrite>;

/// These snapshots are small, so their parts are too.
pub fn save_whole(engine: &Engine, head: &mut Head) -> Vec<CheckpointWrite> {
    let snapshot = engine.snapshot(Vec::new());
    checkpoint().advance(head, &snapshot, snapshot.len() / 3 + 1, 1)
}

fn checkpoint() -> Checkpoint {
    Checkpoint(StateId::of(1), Slot(0))
}

fn finish<T>(call: impl Future<Output = roost_backend::Result<T>>) -> Checked<T> {
    call.now_or_never().expect("a backend in memory never waits").map_err(|it| it.to_string())
}

pub struct Checkpoints(Arc<dyn Backend>);

impl Checkpoints {
    pub fn new() -> Self {
        let layout = Layout { slots: 1, queue_shards: 1, ..Layout::default() };
        Self(roost_embedded::open_in_memory(&layout))
    }

    pub fn head(&self) -> Checked<Option<Head>> {
        Ok(finish(Checkpoint::heads(&*self.0, &[checkpoint()]))?.remove(0))
    }

    pub fn snapshot(&self, head: &Head) -> Checked<Vec<u8>> {
        finish(checkpoint().snapshot(&*self.0, head))
    }

    pub fn put(&self, writes: &[CheckpointWrite]) -> Checked {
        finish(put_all(&*self.0, writes)).map(drop)
    }
}
