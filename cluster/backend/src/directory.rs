//! A copy of the directory of topics, for those who look at it often.

use std::sync::Arc;

use parking_lot::Mutex;
use roost_model::directory::Directory;

use crate::{Backend, Result};

#[derive(Default)]
pub struct DirectoryCopy(Mutex<Arc<Directory>>);

impl DirectoryCopy {
    /// It shows every edit that was made before the call. Unchanged, it costs one small call.
    pub async fn current(&self, backend: &dyn Backend) -> Result<Arc<Directory>> {
        let version = backend.subscriptions().directory_version().await?;
        let known = self.0.lock().clone();
        if known.version == version {
            return Ok(known);
        }
        let stored = Arc::new(backend.subscriptions().directory().await?);
        *self.0.lock() = stored.clone();
        Ok(stored)
    }
}
