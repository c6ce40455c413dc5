//! What the nodes report for placement.

use roost_http::json_response;
use roost_streams_model::StreamsCall;
use roost_streams_model::placement::Vitals;
use serde_json::{Map, json};

use crate::ask::REPORT_PATIENCE;
use crate::{Answer, Console};

impl Console {
    pub(crate) async fn list_nodes(&self) -> Answer {
        let mut replies = self
            .ask_all::<Vitals>(&StreamsCall::Vitals { is_for_people: true }, REPORT_PATIENCE)
            .await;
        replies.sort_by(|a, b| a.0.cmp(&b.0));
        let (table, mut nodes, mut unreachable) = (self.cluster.table(), Vec::new(), Vec::new());
        for (name, reply) in replies {
            let Some(Vitals { usage, round_trips_ms, streams, sifting, .. }) = reply else {
                unreachable.push(name);
                continue;
            };
            let named = round_trips_ms
                .iter()
                .filter_map(|(node, ms)| Some((table.member(*node)?.name.clone(), json!(ms))));
            nodes.push(json!({
                "name": name,
                "load": usage.load(),
                "usage": usage,
                "round_trips_ms": Map::from_iter(named),
                "streams": streams,
                "events": sifting,
            }));
        }
        Ok(json_response(&json!({ "nodes": nodes, "unreachable": unreachable })))
    }
}
