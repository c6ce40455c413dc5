//! The first request on a connection to a node, in which both ends prove that they know the
//! cluster's secret without sending it.

use hyper::client::conn::http1::SendRequest;
use hyper::header::{HeaderName, HeaderValue};
use hyper::{HeaderMap, Request, Response, StatusCode};
use roost_failure::{Failure, Kind};
use roost_http::{Body, Greeter, Greeting, HttpResult, empty_response};
use roost_model::{Secret, random_u64};

const NONCE: HeaderName = HeaderName::from_static("x-roost-nonce");
const PROOF: HeaderName = HeaderName::from_static("x-roost-proof");

/// Proofs cover the node's address, so one that was shown to another listener is of no use.
#[derive(Clone)]
pub(crate) struct Handshake {
    pub secret: Secret,
    pub node_address: String,
}

impl Greeter for Handshake {
    fn greet<'a>(&'a self, sender: &'a mut SendRequest<Body>) -> Greeting<'a> {
        Box::pin(async {
            let (greeting, nonce) = self.greeting();
            Ok(self.check_node(&sender.send_request(greeting).await?, &nonce)?)
        })
    }
}

impl Handshake {
    pub(crate) fn greeting(&self) -> (Request<Body>, HeaderValue) {
        let nonce = HeaderValue::from(random_u64());
        let mut request = Request::new(Body::empty());
        request.headers_mut().insert(PROOF, self.proof("caller", &nonce));
        request.headers_mut().insert(NONCE, nonce.clone());
        (request, nonce)
    }

    pub fn check_node<B>(
        &self,
        reply: &Response<B>,
        nonce: &HeaderValue,
    ) -> Result<(), &'static str> {
        match reply.status() {
            _ if self.is_proved("node", reply.headers(), nonce) => Ok(()),
            StatusCode::BAD_REQUEST => Err("it takes only TLS: set peer_tls.ca_file"),
            _ => Err("it does not know this cluster's secret"),
        }
    }

    /// Checks a caller's greeting, and gives the node's own proof.
    pub(crate) fn answer(&self, request: &HeaderMap) -> HttpResult {
        let is_proved = |nonce: &&HeaderValue| self.is_proved("caller", request, nonce);
        let refusal = "this is a Roost node, which only its own cluster may call: use the router";
        let nonce = request.get(NONCE).filter(is_proved);
        let nonce = nonce.ok_or_else(|| Failure::refused(Kind::Forbidden, refusal))?;
        let mut response = empty_response(StatusCode::NO_CONTENT);
        response.headers_mut().insert(PROOF, self.proof("node", nonce));
        Ok(response)
    }

    fn proof(&self, role: &str, nonce: &HeaderValue) -> HeaderValue {
        HeaderValue::try_from(self.secret.sign(&self.signed(role, nonce)))
            .expect("a signature is hexadecimal")
    }

    fn is_proved(&self, role: &str, headers: &HeaderMap, nonce: &HeaderValue) -> bool {
        let signed = self.signed(role, nonce);
        headers.get(PROOF).is_some_and(|proof| self.secret.verify(&signed, proof.as_bytes()))
    }

    fn signed<'a>(&'a self, role: &'a str, nonce: &'a HeaderValue) -> [&'a [u8]; 4] {
        [b"handshake", role.as_bytes(), self.node_address.as_bytes(), nonce.as_bytes()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_secret_and_address_agree() {
        let ours = Handshake { secret: Secret::generate(), node_address: "127.0.0.1:1".into() };
        let (greeting, nonce) = ours.greeting();
        assert!(ours.check_node(&ours.answer(greeting.headers()).unwrap(), &nonce).is_ok());
        let mut echo = Response::new(());
        *echo.headers_mut() = greeting.headers().clone();
        assert!(ours.check_node(&echo, &nonce).is_err(), "an echo proves nothing");
        let stranger = Handshake { secret: Secret::generate(), ..ours.clone() };
        assert!(stranger.answer(greeting.headers()).is_err());
        let elsewhere = Handshake { node_address: "127.0.0.1:2".into(), ..ours };
        assert!(elsewhere.answer(greeting.headers()).is_err());
    }
}
