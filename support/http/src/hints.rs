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

pub struct EarlyHints(Arc<Mutex<Vec<HeaderValue>>>);

impl EarlyHints {
    pub fn collect_for<B>(request: &mut Request<B>) -> Self {
        let links = Arc::<Mutex<Vec<HeaderValue>>>::default();
        let collected = links.clone();
        hyper::ext::on_informational(request, move |interim| {
            if interim.status() != StatusCode::EARLY_HINTS {
                return;
            }
            let mut links = collected.lock();
            for link in interim.headers().get_all(LINK) {
                let bytes = links.iter().chain([link]).map(HeaderValue::len).sum::<usize>();
                if links.len() < MAX_FIELDS && bytes <= MAX_BYTES {
                    links.push(link.clone());
                }
            }
        });
        Self(links)
    }

    /// Leaves out those that the response repeats.
    pub fn add_to(self, response: &mut HeaderMap) {
        for link in self.0.lock().drain(..) {
            let repeats =
                |own: &HeaderValue| memchr::memmem::find(own.as_bytes(), link.as_bytes()).is_some();
            if !response.get_all(LINK).iter().any(repeats) {
                response.append(LINK, link);
            }
        }
    }
}
