//! Where a task's results go.

use std::path::{Component, Path, PathBuf};

use roost_model::TopicName;
use roost_model::limits::MAX_NAME_BYTES;

use super::{Action, Flow, Source};
use crate::diagnostic::Problem;
use crate::syntax::{Expr, ExprKind, Name, SinkSyntax};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sink {
    Stream(TopicName),
    Feature(String),
    /// The name of a `tokey` key, and the start of those for records with a `key`.
    Key(String),
    Write(String),
    Append(String),
}

impl Sink {
    pub(super) fn plan(syntax: &SinkSyntax, task: &Name) -> Result<Self, Problem> {
        Ok(match syntax {
            SinkSyntax::Stream(name) => {
                Self::Stream(checked_name(name.as_ref().unwrap_or(task), "topic")?)
            }
            SinkSyntax::Feature(name) => Self::Feature(checked_name(name, "feature")?.to_string()),
            SinkSyntax::Key(name) => Self::Key(checked_name(name, "key")?.to_string()),
            SinkSyntax::Write(path) => Self::Write(checked_path(path)?),
            SinkSyntax::Append(path)
                if path.text.to_ascii_lowercase().trim_end_matches(".gz").ends_with(".json") =>
            {
                let message = "nothing can be appended to a JSON array";
                return Err(Problem::new(&path.span, message, "name the file `.jsonl` or `.csv`"));
            }
            SinkSyntax::Append(path)
                if path.text.to_ascii_lowercase().trim_end_matches(".gz").ends_with(".parquet") =>
            {
                let message = "nothing can be appended to a Parquet file";
                let hint = "name the file `.jsonl` or `.csv`, or use `tostream` and a subscription";
                return Err(Problem::new(&path.span, message, hint));
            }
            SinkSyntax::Append(path) => Self::Append(checked_path(path)?),
        })
    }

    pub(crate) fn keyword(&self) -> &'static str {
        match self {
            Self::Stream(_) => "tostream",
            Self::Feature(_) => "tofeature",
            Self::Key(_) => "tokey",
            Self::Write(_) => "write",
            Self::Append(_) => "append",
        }
    }

    /// Tells a task's features and keys apart, also across edits.
    pub(crate) fn label(&self) -> String {
        self.exclusive().map_or_else(String::new, |(kind, name)| format!("{kind} {name}"))
    }

    /// Whether each firing adds to what earlier ones sent. Otherwise it replaces that.
    pub fn is_log(&self) -> bool {
        matches!(self, Self::Stream(_) | Self::Append(_))
    }

    pub(crate) fn is_keyed(&self) -> bool {
        matches!(self, Self::Feature(_) | Self::Key(_))
    }

    pub fn path(&self) -> Option<&str> {
        if let Self::Write(path) | Self::Append(path) = self { Some(path) } else { None }
    }

    /// What only one output may write, in the plural, and its name.
    pub(super) fn exclusive(&self) -> Option<(&'static str, String)> {
        match self {
            Self::Stream(_) => None,
            Self::Feature(name) => Some(("features", name.clone())),
            Self::Key(name) => Some(("keys", name.clone())),
            Self::Write(path) | Self::Append(path) => {
                let parts = Path::new(path).components().filter(|it| *it != Component::CurDir);
                Some(("files", PathBuf::from_iter(parts).display().to_string()))
            }
        }
    }

    /// Where the text shows every field of the last record, those that it needs must be there.
    pub(super) fn check_fields(&self, flow: &Flow) -> Result<(), Problem> {
        let (needed, hint) = match self {
            Self::Feature(_) => (&["user", "value"][..], "{user: ..., value: ...}"),
            Self::Key(_) => (&["value"][..], "{value: ...}"),
            _ => return Ok(()),
        };
        let Some(Expr { kind: ExprKind::Object(members), span }) = last_record(flow) else {
            return Ok(());
        };
        let may_have = |field: &str| members.iter().any(|member| member.may_give(field));
        needed.iter().find(|field| !may_have(field)).map_or(Ok(()), |field| {
            let message = format!("`{}` needs a field `{field}`", self.keyword());
            Err(Problem::new(span, message, format!("it takes `{hint}`, with an optional `key`")))
        })
    }
}

/// The expression that makes the flow's records, if there is one.
fn last_record(flow: &Flow) -> Option<&Expr> {
    for step in flow.steps.iter().rev() {
        match &step.action {
            Action::Filter(_) | Action::Sort(_) => {}
            Action::Transform(record) => return Some(&record.tree),
            Action::Expand(_, into) => return Some(&into.as_ref()?.tree),
        }
    }
    match &flow.source {
        Source::Group(_, grouping) => Some(&grouping.row.tree),
        Source::Join(_, joining) => Some(&joining.row.tree),
        Source::Top(all, _) => last_record(all),
        Source::Input(_) | Source::Udf(..) => None,
    }
}

/// Tasks, features and keys follow the rule for topics, which makes a name safe in a key.
pub(super) fn checked_name(name: &Name, of: &str) -> Result<TopicName, Problem> {
    TopicName::parse(&name.text).map_err(|_| {
        let hint =
            format!("a name is 1 to {MAX_NAME_BYTES} ASCII letters, digits, `-`, `_` and `.`");
        Problem::new(&name.span, format!("this is not a valid {of} name"), hint)
    })
}

pub(super) fn checked_path(path: &Name) -> Result<String, Problem> {
    if path.text.is_empty() || path.text.contains(char::is_control) {
        let hint = "write a path such as \"data/prices.csv\"";
        return Err(Problem::new(&path.span, "this is not a valid path", hint));
    }
    Ok(path.text.clone())
}
