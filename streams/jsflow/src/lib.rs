//! JsFlow, Roost's language for streaming tasks.
//!
//! Text becomes a tree in `syntax`, and a checked [`Task`] in `plan`. An [`Engine`] runs one as
//! `stream` or as `batch`, and `cost` chooses which. Nothing here reads a clock, and only `files`
//! opens a file.

mod batch;
mod codec;
mod cost;
mod diagnostic;
mod engine;
mod eval;
mod expression;
mod fault;
mod files;
mod flink;
mod functions;
mod names;
mod operators;
mod plan;
mod pull;
mod requirement;
mod row;
mod services;
mod shape;
mod stream;
mod syntax;
mod value;

pub use cost::{
    Candidate, Choice, Cost, Counts, Estimate, Measures, Mode, Refusal, Tally, Traffic, choose,
    explain,
};
pub use diagnostic::{Diagnostic, printable};
pub use engine::{Engine, Firing, Host, Output, RowError, SetAside};
pub use expression::{Expression, Reads};
pub use fault::Fault;
pub use files::input_warnings;
pub use files::{
    FileInput, FileJob, FileSinks, Observer, Run, RunError, RunOptions, TaskRun, TrainingOptions,
    TrainingOutput, TrainingSet, print_records, read_stored,
};
pub use flink::{FlinkError, FlinkResult, PLAN_FORMAT};
pub use functions::{Argument, CallId, SuppliedFunction, Supplier};
pub use names::key_of_entry;
pub use plan::{Decoder, Prefilter, Sink, StoredInput, Task, TaskSet, Verdict};
pub use requirement::{Need, Requirement, Subject};
pub use row::Row;
pub use services::{Absent, Entry, Log, ScriptFailure, Scripts, Services, Threads};
pub use shape::{Shape, field_warnings, topic_hint};
pub use stream::Erased;
pub use value::{Text, Value};

/// How each built-in function is called, such as `round(number, digits?)`.
pub fn function_signatures() -> impl Iterator<Item = &'static str> {
    functions::all().map(|function| function.signature)
}
