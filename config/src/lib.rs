//! Roost's settings and their checks.

mod definitions;
mod error;
mod exposure;
mod file;
mod load;
mod relations;
mod sections;
mod settings;
mod source;
mod spelling;
mod values;

pub use error::{Fault, Origin, SettingsError};
pub use load::Sources;
pub use sections::*;
pub use settings::{Durability, Gate, LogFormat, Settings};
pub use source::Source;
