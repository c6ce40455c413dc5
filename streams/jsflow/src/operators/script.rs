//! `udf`: records out to JavaScript, and its results back.

use std::io;

use super::Failure;
use crate::cost::Meter;
use crate::fault::Fault;
use crate::plan::SiteId;
use crate::row::Row;
use crate::services::{ScriptFailure, Services};
use crate::value::Value;

const ROWS_PER_CALL: usize = 1000;

/// A result for each row. A null record means that the row is dropped.
pub(crate) fn call_script(
    source: &str,
    rows: &[Row],
    site: SiteId,
    services: Services,
    meter: &mut Meter,
) -> io::Result<Vec<Result<Row, Failure>>> {
    let records = services.threads.map(rows.chunks(ROWS_PER_CALL).collect(), |rows, _| {
        roost_memory::check()?;
        let given = Vec::from_iter(rows.iter().map(|row| row.record.to_string()));
        // The sandbox's memory outlives the task, and has limits of its own.
        roost_memory::unmetered(|pause| {
            let answers = services.scripts.call(source, &given)?;
            Ok(pause.resume(|| Vec::from_iter(answers.iter().map(record_in))))
        })
    });
    let records = records.into_iter().collect::<io::Result<Vec<_>>>()?.into_iter().flatten();
    let results = rows.iter().zip(records).map(|(row, record)| {
        meter.take();
        record.iter().filter(|record| !record.is_null()).for_each(|record| meter.give(record));
        let failure = |fault| Failure { site, fault, row: row.clone() };
        record.map(|record| row.holding(record)).map_err(failure)
    });
    Ok(results.collect())
}

fn record_in(answer: &Result<String, ScriptFailure>) -> Result<Value, Fault> {
    let json = answer.as_ref().map_err(|it| Fault::with_detail(it.cause, it.detail.clone()))?;
    let record = serde_json::from_str::<Value>(json);
    record.map_err(|_| Fault::new("the result nests too deeply"))?.within_limits()
}
