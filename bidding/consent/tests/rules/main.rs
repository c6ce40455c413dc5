//! The rules of `docs/consent.md`, through the public API.

mod encode;
mod fuzz;
mod gdpr;
mod gpp;
mod location;
mod tcf;
mod us;

use roost_consent::{Objection, Signals, objection};

const VENDOR: u16 = 42;

fn decide(signals: Signals<'_>) -> Option<Objection> {
    objection(&signals, Some(VENDOR))
}

fn decide_gpp(text: &str, gpp_sections: &[i64]) -> Option<Objection> {
    decide(Signals { gpp: &[text], gpp_sections, ..Signals::default() })
}
