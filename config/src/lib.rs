//! Roost's settings and their checks.

mod definitions;
mod error;
mod file;
mod load;
mod relations;
mod settings;
mod source;
mod spelling;
mod values;

pub use error::{Fault, Origin, SettingsError};
pub use load::Sources;
pub use settings::{
    BackendSettings, BidderSettings, ClusterSettings, CookieSettings, Durability, FlinkSettings,
    FlowSettings, IdentitySettings, Limits, PlacementSettings, SameSite, Settings, StoreSettings,
    Timeouts, TopicsSettings,
};
pub use source::Source;
