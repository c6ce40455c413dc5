//! What the nodes report for placement.

use roost_streams_model::StreamsCall;
use roost_streams_model::placement::NodeStats;
use serde_json::{Map, json};

use crate::ask::{REPORT_TIMEOUTS, Replies};
use crate::{Answer, Console, ok_json};

impl Console {
    pub(crate) async fn list_nodes(&self) -> Answer {
        let call = StreamsCall::NodeStats { is_for_people: true };
        let Replies { answers, unreachable } =
            self.ask_all(&call, REPORT_TIMEOUTS).await.sorted_by_node();
        let (table, mut nodes) = (self.cluster.table(), Vec::new());
        for (name, NodeStats { usage, round_trips_ms, streams, prefiltered, .. }) in answers {
            let named = round_trips_ms
                .iter()
                .filter_map(|(node, ms)| Some((table.member(*node)?.name.clone(), json!(ms))));
            nodes.push(json!({
                "name": name,
                "load": usage.load(),
                "usage": usage,
                "round_trips_ms": Map::from_iter(named),
                "streams": streams,
                "events": prefiltered,
            }));
        }
        ok_json(json!({ "nodes": nodes, "unreachable": unreachable }))
    }
}
