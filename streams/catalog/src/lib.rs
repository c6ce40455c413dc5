//! The owner of the task catalog: every edit, and the rules that it must keep.

mod editor;
mod life;
mod parsed;
mod query;
mod rules;

pub use editor::{CatalogEditor, Restart, Submission};
pub use life::{has_watermarks, origin_of};
pub use parsed::{Parsed, ParsedWorker};
pub use query::{QueryError, parse_query};
