//! Redis as people run it, and as it fails.

mod cluster;
mod footprint;
mod opening;
mod outages;
mod sentinel;
mod tls;
mod vetting;
