//! Changes to the cluster's book of campaigns.

use std::sync::Arc;

use hyper::StatusCode;
use roost_model::campaigns::{Book, Submitted};
use roost_model::version_after;
use roost_net::Failure;
use serde_json::{Value, json};

use super::Bidding;
use super::campaigns::parse;

const MAX_ATTEMPTS: usize = 20;
/// A pause outlasts its campaign, in case that comes back, until there are this many.
const MAX_PAUSES: usize = 100_000;

impl Bidding {
    pub(super) async fn catch_up(self: &Arc<Self>) -> Result<Value, Failure> {
        self.refresh().await?;
        self.parse_submitted().await;
        self.renew_all().await;
        Ok(Value::Null)
    }

    pub(super) async fn submit(&self, submitted: Option<Submitted>) -> Result<Value, Failure> {
        let parsed = match submitted.clone() {
            Some(submitted) => Some(parse(submitted).await.map_err(Failure::bad_request)?),
            None => None,
        };
        let sources = &mut *self.sources.lock().await;
        let campaigns = parsed.clone().unwrap_or_else(|| sources.file.campaigns.clone());
        let edit = |book: &mut Book| {
            let is_full = book.paused.len() > MAX_PAUSES;
            book.paused.retain(|id| !is_full || campaigns.is_paused(id).is_some());
            book.submitted.clone_from(&submitted);
            Ok(())
        };
        let book = self.edit_book(edit).await?;
        (sources.parsed, sources.error) = (submitted.zip(parsed), None);
        self.adopt(sources, book);
        Ok(json!({"campaigns": campaigns.len(), "warnings": self.warnings(&campaigns)}))
    }

    pub(super) async fn pause(
        self: &Arc<Self>,
        id: String,
        is_paused: bool,
    ) -> Result<Value, Failure> {
        self.refresh().await?;
        // It may be in a text that is still being parsed.
        if self.bidder.campaigns().is_paused(&id).is_none() {
            self.parse_submitted().await;
        }
        let sources = &mut *self.sources.lock().await;
        let in_text = sources.in_force().is_paused(&id);
        let edit = |book: &mut Book| {
            match (in_text, book.paused.binary_search(&id), is_paused) {
                (Some(true), _, false) => {
                    let message =
                        format!("campaign {id:?} has `paused = true`; change that to resume it");
                    return Err(Failure::refused(StatusCode::CONFLICT, message));
                }
                (None, Err(_), _) => {
                    return Err(Failure::refused(
                        StatusCode::NOT_FOUND,
                        format!("no campaign has the id {id:?}"),
                    ));
                }
                (_, Err(at), true) => book.paused.insert(at, id.clone()),
                (_, Ok(at), false) => drop(book.paused.remove(at)),
                _ => {}
            }
            Ok(())
        };
        self.adopt(sources, self.edit_book(edit).await?);
        // The book may hold a text that is newer than ours.
        let bidding = self.clone();
        tokio::spawn(async move { bidding.parse_submitted().await });
        Ok(json!({"campaign": id, "paused": is_paused}))
    }

    /// Returns the book as it is now stored.
    async fn edit_book(
        &self,
        edit: impl Fn(&mut Book) -> Result<(), Failure>,
    ) -> Result<Book, Failure> {
        let stored = self.book_backend.campaigns();
        for _ in 0..MAX_ATTEMPTS {
            let mut book = stored.book().await?;
            let replaces = book.version;
            edit(&mut book)?;
            book.version = version_after(replaces, self.core.clock.wall_ms());
            let put = stored.put_book(replaces, &book).await;
            if put.map_err(|error| Failure::from(error).after_an_effect())? {
                return Ok(book);
            }
        }
        Err(Failure::unavailable("others keep changing the campaigns; try again"))
    }
}
