//! Edits of what the backend keeps for the whole cluster. They need no node, so that what kills
//! the nodes can be taken out.

use roost_backend::BackendError;
use roost_model::campaigns::Book;
use roost_model::tasks::Catalog;
use roost_model::{Clock, SystemClock, version_after};
use roost_net::Failure;

use crate::Console;

const MAX_ATTEMPTS: usize = 20;

/// `edit` must take its own result, as a write whose reply is lost is made again.
impl Console {
    /// Returns the new version.
    pub(crate) async fn edit_catalog(
        &self,
        edit: impl Fn(&mut Catalog) -> Result<(), Failure>,
    ) -> Result<u64, Failure> {
        let stored = self.backend.tasks();
        until_stored("tasks", || async {
            let mut catalog = stored.catalog().await?;
            edit(&mut catalog)?;
            let replaces = advance(&mut catalog.version);
            Ok((catalog.version, stored.put_catalog(replaces, &catalog).await))
        })
        .await
    }

    pub(crate) async fn edit_book(
        &self,
        edit: impl Fn(&mut Book) -> Result<(), Failure>,
    ) -> Result<u64, Failure> {
        let stored = self.backend.campaigns();
        until_stored("campaigns", || async {
            let mut book = stored.book().await?;
            edit(&mut book)?;
            let replaces = advance(&mut book.version);
            Ok((book.version, stored.put_book(replaces, &book).await))
        })
        .await
    }
}

/// Returns the version that it replaces.
fn advance(version: &mut u64) -> u64 {
    std::mem::replace(version, version_after(*version, SystemClock.wall_ms()))
}

/// An attempt gives the version that it wrote, and whether the backend took it.
async fn until_stored<F>(what: &str, attempt: impl Fn() -> F) -> Result<u64, Failure>
where
    F: Future<Output = Result<(u64, Result<bool, BackendError>), Failure>>,
{
    let mut failure = Failure::unavailable(format!("others keep changing the {what}; try again"));
    let mut is_in_doubt = false;
    for _ in 0..MAX_ATTEMPTS {
        match attempt().await {
            Ok((version, Ok(true))) => return Ok(version),
            Ok((_, Ok(false))) => {}
            Ok((_, Err(error))) => (failure, is_in_doubt) = (error.into(), true),
            Err(refusal) => {
                failure = refusal;
                break;
            }
        }
    }
    Err(if is_in_doubt { failure.after_an_effect() } else { failure })
}
