//! `roost flow submit`, `list`, `remove` and `explain`, on a running cluster.

use std::io::{self, Write};
use std::time::Duration;

use bytes::Bytes;
use hyper::Method;
use indicatif::{HumanBytes, HumanDuration};
use roost_flink_control::FlinkSubmission;
use roost_model::limits::MAX_TASK_FILES_BYTES;

use super::output::{write_json, write_table, write_unreachable};
use super::warnings::Warned;
use super::{Client, HistoryFile, Result, encoded, failed, terminal};
use crate::tasks::{FeatureView, State, TaskDetail, TaskList, TaskView};

const COLUMNS: (&str, usize) =
    ("TASK,SOURCE,SCOPE,STATE,MODE,NODES,EVENTS,FIRINGS,RECORDS,LATE,FAILED,MEMORY,LAG", 5);

#[derive(serde::Deserialize)]
struct Submitted {
    tasks: Vec<TaskView>,
    #[serde(default)]
    streams: Vec<String>,
    #[serde(flatten)]
    warned: Warned,
}

impl Client {
    /// Submits every task of `files`, or none. Each is a name for messages, and a text.
    pub fn submit_tasks(
        &self,
        files: &[(String, String)],
        (history, allows_gaps): (&[HistoryFile], bool),
        out: &mut dyn Write,
    ) -> Result<()> {
        let body = serde_json::json!(files).to_string();
        let mut path = format!("/v1/tasks?files{}", if allows_gaps { "&allow_gaps" } else { "" });
        if !history.is_empty() {
            let all = serde_json::json!(Vec::from_iter(history.iter().map(|it| &it.history)));
            path += &format!("&history={}", encoded(&all.to_string()));
            // A refusal should not come after a long upload.
            check_size(&body)?;
            self.request(Method::POST, &format!("{path}&check"), body.clone().into())?;
            history.iter().try_for_each(|file| self.upload(file))?;
        }
        self.submit(&path, body, out)
    }

    pub fn submit_to_flink(&self, submission: &FlinkSubmission, out: &mut dyn Write) -> Result<()> {
        self.submit("/v1/flink/tasks", serde_json::json!(submission).to_string(), out)
    }

    fn submit(&self, path: &str, body: String, out: &mut dyn Write) -> Result<()> {
        check_size(&body)?;
        let submitted: Submitted = self.ask(Method::POST, path, body.into())?;
        submitted.warned.print();
        if !submitted.tasks.is_empty() {
            write_tasks(&submitted.tasks, out)?;
        }
        for stream in &submitted.streams {
            writeln!(out, "declared the stream {}", terminal::line(stream))?;
        }
        if submitted.tasks.iter().any(|task| task.state == State::Backfilling) {
            writeln!(out, "backfilling goes on; `roost flow list` shows when it ends")?;
        }
        Ok(())
    }

    pub fn list_tasks(&self, json: bool, out: &mut dyn Write) -> Result<()> {
        let list: TaskList = self.get("/v1/tasks")?;
        Ok(if json { write_json(out, &list) } else { write_list(&list, out) }?)
    }

    pub fn remove_task(&self, name: &str) -> Result<()> {
        self.ask(Method::DELETE, &path_of(name), Bytes::new()).map(|it: Warned| it.print())
    }

    pub fn explain_task(&self, name: &str, out: &mut dyn Write) -> Result<()> {
        Ok(write_detail(&self.get(&path_of(name))?, out)?)
    }
}

pub(super) fn check_size(body: &str) -> Result<()> {
    // The server refuses it unread, which may break the connection before it can say why.
    if body.len() > MAX_TASK_FILES_BYTES {
        let cause = format!("the tasks take more than {MAX_TASK_FILES_BYTES} bytes");
        return Err(failed(cause + "; submit fewer at once"));
    }
    Ok(())
}

fn path_of(name: &str) -> String {
    format!("/v1/tasks/{}", encoded(name))
}

fn write_list(TaskList { tasks, unreachable }: &TaskList, out: &mut dyn Write) -> io::Result<()> {
    if !tasks.is_empty() {
        write_tasks(tasks, out)?;
    } else if unreachable.is_empty() {
        writeln!(out, "no tasks")?;
    }
    write_unreachable(out, unreachable)
}

fn write_detail(detail: &TaskDetail, out: &mut dyn Write) -> io::Result<()> {
    write_tasks(std::slice::from_ref(&detail.view), out)?;
    for plan in &detail.explanations {
        let explanation = terminal::lines(plan.explanation.trim_end());
        writeln!(out, "\nOn {}:\n{explanation}", terminal::line(&plan.node))?;
    }
    Ok(())
}

fn write_tasks(tasks: &[TaskView], out: &mut dyn Write) -> io::Result<()> {
    write_table(out, COLUMNS, tasks.iter().map(row))?;
    let features =
        tasks.iter().flat_map(|task| task.features.iter().map(|it| feature_row(task, it)));
    let features = Vec::from_iter(features);
    if !features.is_empty() {
        writeln!(out)?;
        write_table(out, ("FEATURE,TASK,AGE,NULLS", 2), features.into_iter())?;
    }
    for TaskView { name, error, warning, .. } in tasks {
        for error in error.iter().chain(warning) {
            writeln!(out, "{}: {}", terminal::line(name), terminal::lines(error.trim_end()))?;
        }
    }
    Ok(())
}

fn feature_row(task: &TaskView, feature: &FeatureView) -> [String; 4] {
    let age = feature.age_ms.map(|ms| format!("{:#}", HumanDuration(Duration::from_millis(ms))));
    let nulls = feature.null_share.map(|share| format!("{:.1}%", share * 100.0));
    let [age, nulls] = [age, nulls].map(|cell| cell.unwrap_or_else(|| "-".into()));
    [feature.name.clone(), task.name.clone(), age, nulls]
}

fn row(task: &TaskView) -> [String; 13] {
    let word = |word: Option<&str>| word.unwrap_or("-").to_owned();
    [
        task.name.clone(),
        task.source.clone(),
        word(task.scope.as_deref()),
        word(serde_json::json!(task.state).as_str()),
        word(task.mode.as_deref()),
        task.nodes.len().to_string(),
        task.events.to_string(),
        task.firings.to_string(),
        task.records.to_string(),
        task.late.to_string(),
        task.failed.to_string(),
        HumanBytes(task.memory_bytes).to_string(),
        format!("{} ms", task.lag_ms),
    ]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn printed(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> String {
        let mut out = Vec::new();
        write(&mut out).unwrap();
        String::from_utf8(out).unwrap()
    }

    fn failing(name: &str) -> TaskView {
        TaskView {
            name: name.into(),
            source: "file".into(),
            scope: Some("per user".into()),
            state: State::Failing,
            events: 12_345_678,
            memory_bytes: 2048,
            error: Some("first\nsecond\u{7}\n".into()),
            nodes: vec!["n1".into()],
            ..TaskView::default()
        }
    }

    #[test]
    fn a_list_is_a_table_and_then_what_went_wrong() {
        let list = TaskList { tasks: vec![failing("Clicks")], unreachable: vec!["n2".into()] };
        let expected = "\
TASK    SOURCE  SCOPE     STATE    MODE  NODES    EVENTS  FIRINGS  RECORDS  LATE  FAILED    MEMORY   LAG
Clicks  file    per user  failing  -         1  12345678        0        0     0       0  2.00 KiB  0 ms
Clicks: first
second\\u0007
no answer from n2
";
        assert_eq!(printed(|out| write_list(&list, out)), expected);
        let silent = TaskList { tasks: Vec::new(), ..list };
        assert_eq!(printed(|out| write_list(&silent, out)), "no answer from n2\n");
        let empty = TaskList { unreachable: Vec::new(), ..silent };
        assert_eq!(printed(|out| write_list(&empty, out)), "no tasks\n");
    }

    #[test]
    fn a_detail_gives_each_nodes_plan_without_control_characters() {
        let mut reply = json!(failing("\u{1b}[2J"));
        reply["text"] = "".into();
        reply["explanations"] = json!([{ "node": "n1\r", "mode": "batch", "reason": "a", "explanation": "a\n\u{9b}\n" }]);
        let text = printed(|out| write_detail(&serde_json::from_value(reply).unwrap(), out));
        assert!(text.ends_with("\n\nOn n1\\u000d:\na\n\\u009b\n"), "{text}");
        assert!(!text.replace('\n', "").contains(char::is_control), "{text:?}");
    }

    #[test]
    fn a_name_stays_one_segment_of_the_path() {
        assert_eq!(path_of("../é ?#"), "/v1/tasks/%2E%2E%2F%C3%A9%20%3F%23");
    }
}
