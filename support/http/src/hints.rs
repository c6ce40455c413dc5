//! Carries the links of an upstream's `103 Early Hints` in its final response.
//!
//! hyper's server cannot send an interim response. Browsers act on the same links in the final one,
//! and a CDN can make its own 103 from them.

use std::sync::Arc;

use hyper::header::{HeaderValue, LINK};
use hyper::{HeaderMap, Request, StatusCode};
use parking_lot::Mutex;

pub(crate) const MAX_FIELDS: usize = 100;
const MAX_BYTES: usize = 32 << 10;

/// Collects the links for a request that hyper sends.
pub struct EarlyHints(Arc<Mutex<Links>>);

impl EarlyHints {
    pub fn collect_for<B>(request: &mut Request<B>) -> Self {
        let links = Arc::<Mutex<Links>>::default();
        let collected = links.clone();
        hyper::ext::on_informational(request, move |interim| {
            collected.lock().note(interim.status(), interim.headers());
        });
        Self(links)
    }

    pub fn add_to(self, response: &mut HeaderMap) {
        self.0.lock().add_to(response);
    }
}

#[derive(Default)]
pub(crate) struct Links(Vec<HeaderValue>);

impl Links {
    pub fn note(&mut self, status: StatusCode, interim: &HeaderMap) {
        if status != StatusCode::EARLY_HINTS {
            return;
        }
        for link in interim.get_all(LINK) {
            let bytes = self.0.iter().chain([link]).map(HeaderValue::len).sum::<usize>();
            if self.0.len() < MAX_FIELDS && bytes <= MAX_BYTES {
                self.0.push(link.clone());
            }
        }
    }

    /// Leaves out those that the response repeats.
    pub fn add_to(&mut self, response: &mut HeaderMap) {
        for link in self.0.drain(..) {
            let repeats =
                |own: &HeaderValue| memchr::memmem::find(own.as_bytes(), link.as_bytes()).is_some();
            if !response.get_all(LINK).iter().any(repeats) {
                response.append(LINK, link);
            }
        }
    }
}
