//! The tree of a task.

use std::rc::Rc;

use roost_streams_model::schema::Column;

use super::tree::Expr;
use crate::diagnostic::{Problem, Span};

pub(crate) struct FileSyntax {
    pub tasks: Vec<TaskSyntax>,
    pub streams: Vec<StreamSyntax>,
    /// What is valid, but hardly meant.
    pub warnings: Vec<Problem>,
}

pub(crate) struct StreamSyntax {
    pub name: Name,
    pub columns: Vec<Column>,
}

pub(crate) struct TaskSyntax {
    pub name: Name,
    /// The topics whose events make a query run. A JsFlow task has none.
    pub masters: Vec<Name>,
    pub outputs: Vec<(FlowSyntax, SinkSyntax, Span)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Name {
    pub text: String,
    pub span: Span,
}

pub(crate) struct FlowSyntax {
    pub source: Spanned<SourceSyntax>,
    pub operations: Vec<Spanned<Operation>>,
}

/// An input or an operator, where it is written, and the hints that follow it.
pub(crate) struct Spanned<T> {
    pub what: T,
    pub span: Span,
    pub hints: Vec<Hint>,
}

pub(crate) struct Hint {
    pub name: Name,
    pub value: f64,
}

pub(crate) enum SourceSyntax {
    Window {
        topic: Name,
        window: Box<WindowSyntax>,
    },
    /// A `read`. Without an interval, it is `once`.
    Read {
        path: Name,
        interval_ms: Option<i64>,
    },
    Flow(Rc<FlowSyntax>),
}

/// The arguments of `window`, before they are checked against each other.
#[derive(Default)]
pub(crate) struct WindowSyntax {
    pub range_ms: Option<i64>,
    pub is_forever: bool,
    pub precision_ms: Option<i64>,
    pub interval_ms: Option<i64>,
    pub range_events: Option<u64>,
    pub step_events: Option<u64>,
    pub is_every_event: bool,
    /// The key and the gap.
    pub session: Option<(Expr, i64)>,
    /// `last N by KEY`
    pub last: Option<(u64, Option<Expr>)>,
    /// The range of a query's window.
    pub lookback_ms: Option<i64>,
    pub delay_ms: Option<i64>,
    pub lateness_ms: Option<i64>,
}

pub(crate) enum Operation {
    Filter(Expr),
    Transform(Expr),
    /// With a name for the item, there is an `into`.
    Expand {
        list: Expr,
        into: Option<(Name, Expr)>,
    },
    Sort(Vec<SortKey>),
    Top {
        count: u64,
        keys: Vec<SortKey>,
    },
    Group {
        keys: Vec<Key>,
        into: Expr,
    },
    Join(Box<JoinSyntax>),
    /// A `udf`, with its JavaScript.
    Udf(Name),
}

impl Operation {
    pub fn keyword(&self) -> &'static str {
        match self {
            Self::Filter(_) => "filter",
            Self::Transform(_) => "transform",
            Self::Expand { .. } => "expand",
            Self::Sort(_) => "sort",
            Self::Top { .. } => "top",
            Self::Group { .. } => "group",
            Self::Join(_) => "join",
            Self::Udf(_) => "udf",
        }
    }
}

pub(crate) struct Key {
    pub name: Option<Name>,
    pub expr: Expr,
}

pub(crate) struct SortKey {
    pub expr: Expr,
    pub is_descending: bool,
}

pub(crate) struct JoinSyntax {
    pub left: JoinSide,
    pub right: JoinSide,
    pub right_flow: Rc<FlowSyntax>,
    pub condition: Expr,
    pub into: Expr,
}

#[derive(Default)]
pub(crate) struct JoinSide {
    /// The side's name, or `None` for `$`.
    pub name: Option<Name>,
    pub is_preserved: bool,
}

pub(crate) enum SinkSyntax {
    Stream(Option<Name>),
    Feature(Name),
    Key(Name),
    Write(Name),
    Append(Name),
}
