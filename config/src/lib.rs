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
pub use sections::{
    BackendSettings, BidderSettings, ClusterSettings, CookieSettings, FlinkSettings, FlowSettings,
    IdentitySettings, Limits, PeerTlsSettings, PlacementSettings, SameSite, StoreSettings,
    Timeouts, TlsSettings, TopicsSettings,
};
pub use settings::{Durability, LogFormat, Settings};
pub use source::Source;
