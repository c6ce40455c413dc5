//! `roost worker`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use hyper::Method;
use roost_model::limits::MAX_TASK_TEXT_BYTES;
use roost_streams_model::workers::{LogLine, WorkerReport};

use super::output::{write_json, write_table, write_unreachable};
use super::{Client, Result, encoded, failed, terminal};
use crate::workers::{WorkerDetail, WorkerList, WorkerLog};

const COLUMNS: (&str, usize) =
    ("WORKER,STATE,NODE,QUERIES,STREAMS,RESULTS,EMITTED,SET ASIDE,RESTARTS,LAG", 5);
const FOLLOW_EVERY: Duration = Duration::from_millis(500);

impl Client {
    /// `file` is a name for messages.
    pub fn deploy_worker(
        &self,
        name: &str,
        (file, text): (&str, String),
        node: Option<&str>,
        out: &mut dyn Write,
    ) -> Result<()> {
        // The server refuses it unread, which may break the connection before it can say why.
        if text.len() > MAX_TASK_TEXT_BYTES {
            return Err(failed(format!("{file} is larger than {MAX_TASK_TEXT_BYTES} bytes")));
        }
        let pin = node.map(|node| format!("&node={}", encoded(node))).unwrap_or_default();
        let path = format!("{}?file={}{pin}", path_of(name), encoded(file));
        let detail: WorkerDetail = self.ask(Method::PUT, &path, text.into())?;
        for warning in &detail.warnings {
            writeln!(io::stderr(), "warning: {}", terminal::lines(warning))?;
        }
        Ok(write_workers(&[detail.report], out)?)
    }

    pub fn list_workers(&self, json: bool, out: &mut dyn Write) -> Result<()> {
        let list: WorkerList = self.get("/v1/workers")?;
        if json {
            return Ok(write_json(out, &list)?);
        }
        match list.workers.is_empty() {
            true => writeln!(out, "no workers")?,
            false => write_workers(&list.workers, out)?,
        }
        Ok(write_unreachable(out, &list.unreachable)?)
    }

    pub fn remove_worker(&self, name: &str) -> Result<()> {
        self.request(Method::DELETE, &path_of(name), Bytes::new()).map(drop)
    }

    pub fn explain_worker(&self, name: &str, out: &mut dyn Write) -> Result<()> {
        let detail: WorkerDetail = self.get(&path_of(name))?;
        write_workers(&[detail.report], out)?;
        let explanation = detail.explanation.as_deref().unwrap_or("It has not been placed yet.");
        Ok(writeln!(out, "\n{}", terminal::lines(explanation))?)
    }

    pub fn worker_logs(&self, name: &str, follows: bool, out: &mut dyn Write) -> Result<()> {
        // Holds each node's last line. One that restarts counts from 0 again, at a later time.
        let mut shown = BTreeMap::new();
        loop {
            let log: WorkerLog = self.get(&format!("{}/logs", path_of(name)))?;
            for LogLine { time_ms, node, number, text } in log.lines {
                if shown.get(&node).is_none_or(|last| *last < (time_ms, number)) {
                    let time = UNIX_EPOCH + Duration::from_millis(time_ms);
                    let time = humantime::format_rfc3339_millis(time);
                    writeln!(out, "{time} {} {}", terminal::line(&node), terminal::line(&text))?;
                    shown.insert(node, (time_ms, number));
                }
            }
            if !follows {
                return Ok(());
            }
            out.flush()?;
            std::thread::sleep(FOLLOW_EVERY);
        }
    }
}

fn path_of(name: &str) -> String {
    format!("/v1/workers/{}", encoded(name))
}

fn write_workers(workers: &[WorkerReport], out: &mut dyn Write) -> io::Result<()> {
    write_table(out, COLUMNS, workers.iter().map(row))?;
    for WorkerReport { name, error, .. } in workers {
        if let Some(error) = error {
            writeln!(out, "{}: {}", terminal::line(name), terminal::line(error))?;
        }
    }
    Ok(())
}

fn row(worker: &WorkerReport) -> [String; 10] {
    let listed = |names: &[String]| if names.is_empty() { "-".into() } else { names.join(",") };
    let node = worker.node.as_deref().unwrap_or("-");
    [
        worker.name.clone(),
        format!("{:?}", worker.state).to_lowercase(),
        match &worker.pin {
            Some(pin) if pin == node => format!("{node} (pinned)"),
            Some(pin) => format!("{node} (pinned to {pin})"),
            None => node.into(),
        },
        listed(&worker.queries),
        listed(&worker.streams),
        worker.results.to_string(),
        worker.emitted.to_string(),
        worker.set_aside.to_string(),
        worker.restarts.to_string(),
        format!("{} ms", worker.lag_ms),
    ]
}
