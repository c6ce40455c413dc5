//! Why bids are made or not: counts, and the explanation of one request.

use hyper::HeaderMap;
use roost_bidder::Reason;
use roost_model::Slot;
use roost_model::campaigns::{BidderCall, Question};
use roost_model::wire::Call;
use roost_net::{Body, Target, json_response, read_bid_request};
use serde_json::{Map, Value, json};

use crate::ask::REPORT_PATIENCE;
use crate::{Answer, Console, Query};

impl Console {
    pub(crate) async fn count_bids(&self) -> Answer {
        let requests = self.process.router.as_ref().map(|router| router.bids.to_json());
        let (mut view, mut silent) =
            (json!({"requests": requests.unwrap_or_default()}), Vec::new());
        let call = Call::Bidder(BidderCall::Count);
        for (node, counts) in self.ask_all::<Map<String, Value>>(&call, REPORT_PATIENCE).await {
            silent.extend(counts.is_none().then_some(node));
            for (group, counts) in counts.iter().flatten() {
                for (name, count) in counts.as_object().into_iter().flatten() {
                    let total = &mut view[group][name];
                    *total =
                        [&*total, count].into_iter().filter_map(Value::as_u64).sum::<u64>().into();
                }
            }
        }
        view["meanings"] = Reason::ALL.iter().map(|it| (it.name(), it.meaning())).collect();
        view["unconfirmed"] = silent.into();
        Ok(json_response(&view))
    }

    pub(crate) async fn explain_bid(
        &self,
        query: Query<'_>,
        headers: &HeaderMap,
        body: Body,
    ) -> Answer {
        let (json, envelope) = read_bid_request(headers, body, &self.settings).await?;
        let slot =
            envelope.user.as_ref().map_or(Slot(0), |user| self.courier.layout().slot_of(user));
        let call = Call::Explain(Question {
            request: json.into(),
            user: envelope.user.clone(),
            is_context_only: envelope.opt_out.is_some(),
            only: query.get("campaign"),
        });
        let bidder = &self.settings.bidder;
        let deadline = envelope.time_allowed(bidder.deadline, bidder.network_allowance);
        let mut view = Map::from_iter([
            ("user".into(), json!(envelope.user)),
            ("context_only".into(), json!(envelope.opt_out.map(|opt_out| opt_out.name()))),
            ("deadline_ms".into(), json!(deadline.as_micros() as f64 / 1000.0)),
        ]);
        view.extend(self.ask::<Map<_, _>>(Target::Slot(slot), &call, self.patience()).await?);
        Ok(json_response(&view.into()))
    }
}
