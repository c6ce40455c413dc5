//! A shop's features over months of events: their values, memory, recovery and training sets.

mod features;
mod history;
pub mod memory;
mod notices;
mod readings;
pub mod recovery;
mod shop;
pub mod start;
pub mod training;
pub mod values;
