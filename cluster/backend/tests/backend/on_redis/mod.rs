//! Redis as people run it, and as it fails.

mod cluster;
mod footprint;
mod opening;
mod outages;
mod primary_check;
mod sentinel;
mod tls;
mod waits;
