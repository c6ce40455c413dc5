//! A job's calls to a `udf`, which runs in Roost's sandbox.

use std::io;

use serde_json::{Value as Json, json};

use crate::cost::Meter;
use crate::operators::{Failure, call_script};
use crate::plan::{Flow, SiteId, Source, Task};
use crate::row::Row;
use crate::services::{Scripts, Services};

impl Task {
    /// Takes records as JSON Lines, and gives an array with an answer for each.
    pub fn answer_flink_udf(
        &self,
        site: usize,
        lines: &[u8],
        scripts: &dyn Scripts,
    ) -> io::Result<String> {
        let source = self.outputs.iter().find_map(|output| script_at(&output.flow, site));
        let source = source
            .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidInput, "there is no such udf"))?;
        let records = serde_json::Deserializer::from_slice(lines).into_iter();
        let rows =
            records.map(|record| Ok(Row::of_stored(0, record?))).collect::<io::Result<Vec<_>>>()?;
        let services = Services { scripts, ..Services::none() };
        let answers = call_script(source, &rows, site, services, &mut Meter::default())?;
        let answer = |answer: Result<Row, Failure>| match answer {
            Ok(row) => json!({ "record": row.record }),
            Err(Failure { fault, .. }) => {
                json!({ "cause": fault.cause(), "detail": fault.detail() })
            }
        };
        Ok(Json::from_iter(answers.into_iter().map(answer)).to_string())
    }
}

fn script_at(flow: &Flow, site: SiteId) -> Option<&str> {
    match &flow.source {
        Source::Udf(_, source) if flow.site == site => Some(source),
        _ => flow.upstreams().iter().find_map(|upstream| script_at(upstream, site)),
    }
}
