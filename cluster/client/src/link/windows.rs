//! How much of each streamed body a node may still send.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};

use super::WINDOW_BYTES;

pub struct Window {
    /// It has a permit for each byte.
    pub credit: Semaphore,
    pub cancelled: Notify,
}

/// A link's windows, by the ids of their requests. It is `None` once the caller has closed.
pub struct Windows(Mutex<Option<HashMap<u64, Arc<Window>>>>);

impl Default for Windows {
    fn default() -> Self {
        Self(Mutex::new(Some(HashMap::new())))
    }
}

impl Windows {
    pub fn open(&self, id: u64) -> Option<Arc<Window>> {
        let window =
            Arc::new(Window { credit: Semaphore::new(WINDOW_BYTES), cancelled: Notify::new() });
        self.0.lock().as_mut()?.insert(id, window.clone());
        Some(window)
    }

    pub fn widen(&self, id: u64, bytes: usize) {
        if let Some(window) = self.0.lock().as_ref().and_then(|all| all.get(&id)) {
            let spent = WINDOW_BYTES.saturating_sub(window.credit.available_permits());
            window.credit.add_permits(bytes.min(spent));
        }
    }

    pub fn close(&self, id: u64) {
        if let Some(window) = self.0.lock().as_mut().and_then(|all| all.remove(&id)) {
            window.cancelled.notify_one();
        }
    }

    pub fn close_all(&self) {
        let all = self.0.lock().take().unwrap_or_default();
        all.values().for_each(|window| window.cancelled.notify_one());
    }
}
