//! Listing, replacing and pausing campaigns, and what they have spent.

use std::time::Duration;

use jiff::civil::{Date, date};
use jiff::{Span, ToSpan};
use roost_model::campaigns::{BidderCall, MAX_TEXT_BYTES, Submitted};
use roost_model::ledger::{Day, Spend, Unpriced, day_of};
use roost_model::wire::Call;
use roost_model::{Clock, SystemClock};
use roost_net::{Failure, Patience, Upload, json_response};
use serde_json::{Map, Value, json};

use crate::ask::REPORT_PATIENCE;
use crate::text::{file_name, text_of};
use crate::{Answer, Console, Query};

/// A busy node reads many campaigns slowly, as it lets bids go first.
const REFRESH_PATIENCE: Patience = Patience { reply: Duration::from_secs(20), ..REPORT_PATIENCE };
const EPOCH: Date = date(1970, 1, 1);
const NANOS: u64 = 1_000_000_000;

impl Console {
    pub(crate) async fn list_campaigns(&self) -> Answer {
        Ok(json_response(&self.ask_any(&Call::Bidder(BidderCall::List)).await?))
    }

    pub(crate) async fn put_campaigns(&self, query: Query<'_>, body: Upload) -> Answer {
        let file = file_name(query, "campaigns.toml")?;
        let text = text_of(&file, &body.read(MAX_TEXT_BYTES).await?)?;
        if text.trim().is_empty() {
            let message = "the body is empty; to stop all campaigns, send `campaign = []`";
            return Err(Failure::bad_request(message));
        }
        self.edit_campaigns(BidderCall::Submit(Some(Submitted { file, text }))).await
    }

    /// Answers once it is in force on every node that can be reached.
    pub(crate) async fn edit_campaigns(&self, edit: BidderCall) -> Answer {
        let mut reply: Map<String, Value> = self.ask_any(&Call::Bidder(edit)).await?;
        let replies =
            self.ask_all::<()>(&Call::Bidder(BidderCall::Refresh), REFRESH_PATIENCE).await;
        let silent = replies.into_iter().filter(|(_, reply)| reply.is_none());
        reply.insert("unconfirmed".into(), silent.map(|(node, _)| node).collect());
        Ok(json_response(&reply.into()))
    }

    pub(crate) async fn spend(&self, query: Query<'_>) -> Answer {
        let day = match query.get("day") {
            Some(text) => day_in(&text)
                .ok_or_else(|| Failure::bad_request("`day` must be a date such as 2026-01-31"))?,
            None => day_of(SystemClock.wall_ms()),
        };
        let spend = self.backend.ledger().spend(day).await?;
        let date = EPOCH.saturating_add(i64::from(day).days()).to_string();
        Ok(json_response(
            &json!({"day": date, "campaigns": Value::from_iter(spend.iter().map(view_of))}),
        ))
    }
}

fn day_in(text: &str) -> Option<Day> {
    let since: Span = text.parse::<Date>().ok()?.since(EPOCH).ok()?;
    since.get_days().try_into().ok()
}

/// The amount is text too, as a reader's floating point would round it.
fn view_of(spend: &Spend) -> Value {
    let unpriced =
        Unpriced::ALL.iter().zip(spend.unpriced).map(|(kind, count)| (kind.as_str(), count));
    json!({
        "campaign": spend.account.campaign,
        "currency": spend.account.currency,
        "spend": format!("{}.{:09}", spend.nanos / NANOS, spend.nanos % NANOS),
        "spend_nanos": spend.nanos,
        "impressions": spend.impressions,
        "unpriced": Value::from_iter(unpriced),
        "doubtful_nanos": spend.doubtful_nanos,
    })
}
