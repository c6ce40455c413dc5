//! Who a request is from: a configured header or cookie, else Roost's own cookie, else someone new.

mod caching;
mod cross_site;
mod renewals;

use std::time::Instant;

use cookie::Cookie;
use hyper::header::{self, HeaderValue};
use hyper::{HeaderMap, Request};
use roost_config::{CookieSettings, IdentitySettings, SameSite, Settings};
use roost_model::UserId;
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use self::cross_site::{is_top_level, may_withhold};
use self::renewals::Renewals;

pub struct Identities {
    cookie: CookieSettings,
    existing: IdentitySettings,
    renewals: Renewals,
}

pub struct Visitor {
    pub user: UserId,
    known_by: KnownBy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum KnownBy {
    /// `identity.header` or `identity.cookie`.
    TheSite,
    OurCookie,
    /// They are new, and get the cookie.
    Nothing,
    /// Their browser may hold a cookie that it has not sent, which a new one would replace. They
    /// are a user for this one request.
    NothingSent,
}

impl Identities {
    pub fn new(settings: &Settings) -> Self {
        Self {
            cookie: settings.cookie.clone(),
            existing: settings.identity.clone(),
            renewals: Renewals::new(settings.cookie.lifetime, Instant::now()),
        }
    }

    pub fn identify<B>(&self, request: &Request<B>) -> Visitor {
        self.known_visitor(request.headers()).unwrap_or_else(|| Visitor {
            user: user_from(Uuid::new_v4()),
            known_by: match may_withhold(request, &self.cookie) {
                true => KnownBy::NothingSent,
                false => KnownBy::Nothing,
            },
        })
    }

    /// `None` if the browser may be withholding its cookie. A pixel may always be given one, as a
    /// browser takes none from an embedded request that it would withhold it from.
    pub fn identify_for_sync<B>(&self, request: &Request<B>) -> Option<Visitor> {
        match self.identify(request) {
            Visitor { known_by: KnownBy::NothingSent, user } => (!is_top_level(request.headers()))
                .then_some(Visitor { user, known_by: KnownBy::Nothing }),
            visitor => Some(visitor),
        }
    }

    /// Sets or renews the cookie if that is due, and then keeps the reply out of shared caches.
    pub fn set_cookie(&self, visitor: &Visitor, reply: &mut HeaderMap) {
        let name = self.cookie.name.as_bytes();
        let is_ours = |it: &HeaderValue| value_of(it.as_bytes(), name).is_some();
        let is_set_by_app = reply.get_all(header::SET_COOKIE).iter().any(is_ours);
        let claim_renewal = || self.renewals.claim(visitor.user.hash(), Instant::now());
        let is_due = match visitor.known_by {
            KnownBy::Nothing => {
                claim_renewal();
                true
            }
            // Neither this reply nor a slower one may undo an app's own change, such as a logout.
            KnownBy::OurCookie => claim_renewal() && !is_set_by_app,
            KnownBy::TheSite | KnownBy::NothingSent => false,
        };
        if is_due && let Ok(cookie) = self.cookie_for(&visitor.user).to_string().try_into() {
            reply.append(header::SET_COOKIE, cookie);
        }
        if is_due || is_set_by_app {
            caching::make_private(reply);
        }
    }

    fn known_visitor(&self, headers: &HeaderMap) -> Option<Visitor> {
        let foreign = UserId::from_foreign_bytes;
        let by_header = || foreign(headers.get(self.existing.header.as_ref()?)?.as_bytes());
        let by_cookie = || cookies(headers, self.existing.cookie.as_ref()?).find_map(foreign);
        let by_our_cookie = || {
            cookies(headers, &self.cookie.name)
                .filter(|value| value.len() == Hyphenated::LENGTH)
                .find_map(|value| Uuid::try_parse_ascii(value).ok())
                .map(|uuid| Visitor { user: user_from(uuid), known_by: KnownBy::OurCookie })
        };
        (by_header().or_else(by_cookie))
            .map(|user| Visitor { user, known_by: KnownBy::TheSite })
            .or_else(by_our_cookie)
    }

    fn cookie_for<'a>(&'a self, user: &'a UserId) -> Cookie<'a> {
        let CookieSettings { name, same_site, lifetime, domain, secure } = &self.cookie;
        let mut cookie = Cookie::new(name, user.as_str());
        cookie.set_path("/");
        cookie.set_http_only(true);
        cookie.set_secure(*secure);
        cookie.set_same_site(match same_site {
            SameSite::Lax => cookie::SameSite::Lax,
            SameSite::Strict => cookie::SameSite::Strict,
            SameSite::None => cookie::SameSite::None,
        });
        if !lifetime.is_zero() {
            cookie.set_max_age(cookie::time::Duration::try_from(*lifetime).ok());
        }
        if let Some(domain) = domain {
            cookie.set_domain(domain);
        }
        cookie
    }
}

fn user_from(uuid: Uuid) -> UserId {
    UserId::parse(uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()))
        .expect("a UUID is a user id")
}

/// Works on bytes, so that a site's other cookies need not be UTF-8 or well formed.
fn cookies<'a>(headers: &'a HeaderMap, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
    (headers.get_all(header::COOKIE).iter())
        .flat_map(|header| pairs_in(header.as_bytes()))
        .filter_map(move |pair| value_of(pair, name.as_bytes()))
        .map(|value| value.strip_prefix(b"\"").and_then(|v| v.strip_suffix(b"\"")).unwrap_or(value))
}

fn pairs_in(cookies: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b';', cookies).chain([cookies.len()]);
    ends.map(move |end| &cookies[std::mem::replace(&mut start, end + 1)..end])
}

fn value_of<'a>(pair: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    pair.trim_ascii().strip_prefix(name)?.strip_prefix(b"=")
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANN: &str = "0b9f3c1e-5a7d-4e2b-9c41-7f6e5d4c3b2a";

    fn identify(settings: &Settings, sent: &[(&'static str, &[u8])]) -> (String, Option<String>) {
        let (mut request, mut reply) = (Request::new(()), HeaderMap::new());
        for (name, value) in sent {
            request.headers_mut().append(*name, HeaderValue::from_bytes(value).unwrap());
        }
        let identities = Identities::new(settings);
        let visitor = identities.identify(&request);
        identities.set_cookie(&visitor, &mut reply);
        let cookie = reply.get(header::SET_COOKIE).map(|cookie| cookie.to_str().unwrap().into());
        (visitor.user.to_string(), cookie)
    }

    #[test]
    fn our_cookie_is_found_among_others() {
        let sent = [
            format!("roost_uid={ANN}").into_bytes(),
            format!("a=1;roost_uid=\"{}\" ; b", ANN.to_uppercase()).into_bytes(),
            format!("roost_uid=junk; roost_uid={ANN}").into_bytes(),
            [b"latin=\xe9; roost_uid=", ANN.as_bytes()].concat(),
        ];
        for cookies in sent {
            let found = identify(&Settings::default(), &[("cookie", b"x=1"), ("cookie", &cookies)]);
            let renewal =
                format!("roost_uid={ANN}; HttpOnly; SameSite=Lax; Path=/; Max-Age=31536000");
            assert_eq!(found, (ANN.into(), Some(renewal)));
        }
    }

    #[test]
    fn a_malformed_cookie_is_replaced() {
        let longer_name = format!("xroost_uid={ANN}");
        for cookies in ["roost_uid=", "roost_uid=ann", "roost_uid=a}:b c", &longer_name] {
            let (user, cookie) = identify(&Settings::default(), &[("cookie", cookies.as_bytes())]);
            assert!(Uuid::parse_str(&user).is_ok() && user != ANN);
            let expected = "HttpOnly; SameSite=Lax; Path=/; Max-Age=31536000";
            assert_eq!(cookie, Some(format!("roost_uid={user}; {expected}")));
        }
    }

    #[test]
    fn the_cookie_follows_its_settings() {
        let cookie = CookieSettings {
            name: "id".into(),
            same_site: SameSite::None,
            lifetime: std::time::Duration::ZERO,
            domain: Some("shop.example".into()),
            secure: true,
        };
        let (user, cookie) = identify(&Settings { cookie, ..Settings::default() }, &[]);
        let expected = "HttpOnly; SameSite=None; Secure; Path=/; Domain=shop.example";
        assert_eq!(cookie, Some(format!("id={user}; {expected}")));
    }

    #[test]
    fn an_existing_header_or_cookie_comes_first_and_is_made_safe() {
        let identity = IdentitySettings { cookie: Some("sid".into()), header: Some("x-id".into()) };
        let settings = Settings { identity, ..Settings::default() };
        let cookies = format!("roost_uid={ANN}; sid=bob");
        let cookies = ("cookie", cookies.as_bytes());
        assert_eq!(identify(&settings, &[cookies, ("x-id", b"cy")]), ("cy".into(), None));
        assert_eq!(identify(&settings, &[cookies]), ("bob".into(), None));
        assert!(identify(&settings, &[("x-id", b"a} b")]).0.starts_with("h-"));
        assert!(identify(&settings, &[("x-id", b"jos\xe9")]).0.starts_with("h-"));
        assert!(identify(&settings, &[]).1.is_some());
    }
}
