//! Roost's settings and their checks.

mod definitions;
mod error;
mod exposure;
mod file;
mod health_check;
mod kafka;
mod load;
mod relations;
mod reload;
mod sections;
mod settings;
mod source;
mod spelling;
mod values;

pub use error::{Fault, Origin, SettingsError};
pub use health_check::HealthCheck;
pub use kafka::{
    Brokers, EventFields, Format, KafkaLogin, KafkaSource, KafkaTopic, Mechanism, Pick, Start,
};
pub use load::Sources;
pub use reload::{LiveSettings, Reload};
pub use sections::*;
pub use settings::{Durability, Gate, LogFormat, LogTarget, Settings};
pub use source::{Input, Source};
