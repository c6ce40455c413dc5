//! The Flink target: a task as the plan that the Java runner interprets, and what that sends back.

mod formula;
mod plan;
mod results;
mod scripts;

pub(crate) use self::formula::formula;
pub use self::plan::PLAN_FORMAT;
pub use self::results::FlinkResult;
