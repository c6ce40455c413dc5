//! Who a request is from: a configured header or cookie, else Roost's own cookie, else someone new.

use cookie::Cookie;
use hyper::HeaderMap;
use hyper::header::{self, HeaderValue};
use roost_config::{CookieSettings, IdentitySettings, SameSite, Settings};
use roost_model::UserId;
use uuid::Uuid;
use uuid::fmt::Hyphenated;

pub struct Identities {
    cookie: CookieSettings,
    existing: IdentitySettings,
}

impl Identities {
    pub fn new(settings: &Settings) -> Self {
        Self { cookie: settings.cookie.clone(), existing: settings.identity.clone() }
    }

    /// The user, and the `Set-Cookie` value if they are new.
    pub fn identify(&self, headers: &HeaderMap) -> (UserId, Option<HeaderValue>) {
        if let Some(user) = self.known_user(headers) {
            return (user, None);
        }
        let user = user_from(Uuid::new_v4());
        let set_cookie = HeaderValue::try_from(self.cookie_for(&user).to_string()).ok();
        (user, set_cookie)
    }

    fn known_user(&self, headers: &HeaderMap) -> Option<UserId> {
        let foreign = |value: &[u8]| UserId::from_foreign(std::str::from_utf8(value).ok()?);
        let by_header = || foreign(headers.get(self.existing.header.as_ref()?)?.as_bytes());
        let by_cookie = || cookies(headers, self.existing.cookie.as_ref()?).find_map(foreign);
        let by_our_cookie = || {
            cookies(headers, &self.cookie.name)
                .filter(|value| value.len() == Hyphenated::LENGTH)
                .find_map(|value| Uuid::try_parse_ascii(value).ok())
                .map(user_from)
        };
        by_header().or_else(by_cookie).or_else(by_our_cookie)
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
        .flat_map(|header| header.as_bytes().split(|&byte| byte == b';'))
        .filter_map(move |pair| pair.trim_ascii().strip_prefix(name.as_bytes())?.strip_prefix(b"="))
        .map(|value| value.strip_prefix(b"\"").and_then(|v| v.strip_suffix(b"\"")).unwrap_or(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANN: &str = "0b9f3c1e-5a7d-4e2b-9c41-7f6e5d4c3b2a";

    fn identify(settings: &Settings, sent: &[(&'static str, &[u8])]) -> (String, Option<String>) {
        let mut headers = HeaderMap::new();
        for (name, value) in sent {
            headers.append(*name, HeaderValue::from_bytes(value).unwrap());
        }
        let (user, cookie) = Identities::new(settings).identify(&headers);
        (user.to_string(), cookie.map(|cookie| cookie.to_str().unwrap().to_owned()))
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
            assert_eq!(found, (ANN.into(), None));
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
        assert!(identify(&settings, &[]).1.is_some());
    }
}
