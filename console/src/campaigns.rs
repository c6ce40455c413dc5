//! Listing, replacing and pausing campaigns.

use std::time::Duration;

use roost_bidder::book::{BidderCall, Book, InForce, MAX_TEXT_BYTES, Submitted};
use roost_bidder::{Campaigns, list_campaigns};
use roost_client::CallTimeouts;
use roost_failure::Failure;
use roost_http::{Upload, in_background};
use serde_json::{Value, json};

use crate::ask::REPORT_TIMEOUTS;
use crate::text::{file_name, text_of};
use crate::{Answer, Console, Query, ok_json};

/// A busy node reads many campaigns slowly, as it lets bids go first.
pub(crate) const REFRESH_TIMEOUTS: CallTimeouts =
    CallTimeouts { reply: Duration::from_secs(20), ..REPORT_TIMEOUTS };
/// A pause outlasts its campaign, in case that comes back, until there are this many.
const MAX_PAUSES: usize = 100_000;

impl Console {
    pub(crate) async fn list_campaigns(&self) -> Answer {
        if let Some(list) = self.ask_first::<Value>(&BidderCall::List).await? {
            return ok_json(list);
        }
        let Book { submitted, paused, .. } = Book::clone(&*self.book.read().await?);
        let source = if submitted.is_some() { "submitted" } else { "file" };
        let parsed = match submitted {
            Some(submitted) => self.parse(submitted).await.map_err(|failure| failure.message),
            None => Err("no node answers, so the campaigns of their files are not known".into()),
        };
        let error = parsed.as_ref().err().cloned();
        let mut list = list_campaigns(parsed.unwrap_or_default(), &paused, self.clock.wall_ms());
        (list["source"], list["error"]) = (json!(source), json!(error));
        ok_json(list)
    }

    pub(crate) async fn put_campaigns(&self, query: Query<'_>, body: Upload) -> Answer {
        let file = file_name(query, "campaigns.toml")?;
        // While it lives, the budget counts the text.
        let body = body.read(MAX_TEXT_BYTES).await?;
        let text = text_of(&file, &body)?;
        if text.trim().is_empty() {
            let message = "the body is empty; to stop all campaigns, send `campaign = []`";
            return Err(Failure::bad_request(message));
        }
        let submitted = Submitted { file, text };
        let campaigns = self.parse(submitted.clone()).await?;
        self.check_model_calls(campaigns.model_calls()).await?;
        let submit = |book: &mut Book| {
            let is_full = book.paused.len() > MAX_PAUSES;
            book.paused.retain(|id| !is_full || campaigns.is_paused(id).is_some());
            book.submitted = Some(submitted.clone());
        };
        let (InForce { warnings, .. }, unconfirmed) = self.edit_book(submit).await?;
        let campaigns = campaigns.len();
        ok_json(json!({ "campaigns": campaigns, "warnings": warnings, "unconfirmed": unconfirmed }))
    }

    /// The nodes go back to their own files.
    pub(crate) async fn remove_campaigns(&self) -> Answer {
        let (InForce { campaigns, warnings }, unconfirmed) =
            self.edit_book(|book| book.submitted = None).await?;
        ok_json(json!({ "campaigns": campaigns, "warnings": warnings, "unconfirmed": unconfirmed }))
    }

    pub(crate) async fn pause_campaign(&self, id: String, is_paused: bool) -> Answer {
        let in_text = self.is_paused_in_text(&id).await?;
        if in_text == Some(true) && !is_paused {
            let message = format!("campaign {id:?} has `paused = true`; change that to resume it");
            return Err(Failure::conflict(message));
        }
        if in_text.is_none() && !self.book.read().await?.paused.contains(&id) {
            return Err(Failure::not_found(format!("no campaign has the id {id:?}")));
        }
        let pause = |book: &mut Book| match (book.paused.binary_search(&id), is_paused) {
            (Err(at), true) => book.paused.insert(at, id.clone()),
            (Ok(at), false) => drop(book.paused.remove(at)),
            _ => {}
        };
        let (_, unconfirmed) = self.edit_book(pause).await?;
        ok_json(json!({ "campaign": id, "paused": is_paused, "unconfirmed": unconfirmed }))
    }

    /// `None` if there is no such campaign.
    async fn is_paused_in_text(&self, id: &str) -> Result<Option<bool>, Failure> {
        let call = BidderCall::IsPausedInText { campaign: id.into() };
        if let Some(answer) = self.ask_first(&call).await? {
            return Ok(answer);
        }
        match self.book.read().await?.submitted.clone() {
            Some(submitted) => Ok(self.parse(submitted).await?.is_paused(id)),
            // It may be in the nodes' files.
            None => Ok(Some(false)),
        }
    }

    /// Returns once the book is in force on every node that can be reached, and names the others.
    async fn edit_book(&self, edit: impl Fn(&mut Book)) -> Result<(InForce, Vec<String>), Failure> {
        let infallible = |book: &mut Book| {
            edit(book);
            Ok::<_, Failure>(())
        };
        self.book.edit(infallible).await?;
        Ok(self.refresh_bidders().await)
    }

    /// Returns once every node that can be reached bids by what is stored, and names the others.
    pub(crate) async fn refresh_bidders(&self) -> (InForce, Vec<String>) {
        let replies = self.ask_all(&BidderCall::Refresh, REFRESH_TIMEOUTS).await;
        let in_force = replies.answers.into_iter().next().map(|(_, reply)| reply);
        (in_force.unwrap_or_default(), replies.unreachable)
    }

    pub(crate) async fn parse(
        &self,
        Submitted { file, text }: Submitted,
    ) -> Result<Campaigns, Failure> {
        let _turn = self.parsing.lock().await;
        let parsed = in_background("campaigns", move || Campaigns::parse(&file, &text)).await;
        let parsed = parsed.map_err(|error| Failure::unavailable(error.to_string()))?;
        parsed.map_err(|error| Failure::bad_request(error.abridged()))
    }
}
