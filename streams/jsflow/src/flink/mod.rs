//! The Flink target: a task as the plan that the Java runner interprets, and what that sends back.

mod error;
mod plan;
mod results;
mod scripts;

pub use self::error::FlinkError;
pub use self::plan::PLAN_FORMAT;
pub use self::results::FlinkResult;
