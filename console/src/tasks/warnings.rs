//! Warnings about a change of the tasks. Ask before the change, while the old tasks are there.

use roost_bidder::book::BidderCall;
use roost_failure::Failure;
use roost_streams_model::StreamsCall;
use roost_streams_model::review::{Change, Review};
use roost_streams_model::tasks::History;
use serde_json::Value;
use tokio::time::timeout;

use crate::ask::REPORT_TIMEOUTS;
use crate::{Answer, Console, ok_json};

impl Console {
    pub(super) async fn warn_of_submission(
        &self,
        only: Option<&str>,
        files: &[(String, String)],
        history: &[History],
    ) -> Result<Vec<String>, Failure> {
        let change = Change::Submit {
            only: only.map(Into::into),
            files: files.to_vec(),
            history: history.to_vec(),
        };
        self.with_campaigns(self.ask_any(&StreamsCall::Review(change)).await?).await
    }

    /// A removal goes on without its warnings, so that a task that stalls the nodes can be taken out.
    pub(super) async fn warn_of_removal(&self, name: &str) -> Vec<String> {
        let asking = async {
            let call = StreamsCall::Review(Change::Remove { name: name.into() });
            self.with_campaigns(self.ask_first(&call).await?.unwrap_or_default()).await
        };
        timeout(REPORT_TIMEOUTS.reply, asking).await.ok().and_then(Result::ok).unwrap_or_default()
    }

    async fn with_campaigns(&self, review: Review) -> Result<Vec<String>, Failure> {
        let Review { mut warnings, lost_features: features } = review;
        if !features.is_empty() {
            let call = BidderCall::WarnOfLoss { features };
            warnings.extend(self.ask_first::<Vec<String>>(&call).await?.unwrap_or_default());
        }
        Ok(warnings)
    }
}

pub(super) fn ok_with(warnings: Vec<String>, mut reply: Value) -> Answer {
    if !warnings.is_empty() {
        reply["warnings"] = warnings.into();
    }
    ok_json(reply)
}
