//! Reads and checks one value, whichever source gave it.

use std::fmt::Display;
use std::net::{IpAddr, Ipv6Addr};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use humantime::format_duration;
use ipnet::IpNet;

use crate::spelling::nearest;
use crate::{HealthCheck, KafkaLogin, LogTarget, Source};

pub(crate) const KIB: usize = 1 << 10;
pub(crate) const MIB: usize = 1 << 20;
/// Keeps deadlines that are computed from a setting far from overflow.
const MAX_DURATION: Duration = Duration::from_hours(36_500 * 24);
const MIN_SECRET_BYTES: usize = 16;
const REDIS_SCHEMES: [&str; 8] = [
    "redis",
    "rediss",
    "unix",
    "redis+unix",
    "redis+sentinel",
    "rediss+sentinel",
    "redis+cluster",
    "rediss+cluster",
];

/// The error continues a sentence that starts with the setting's key.
pub(crate) type Parsed<T> = Result<T, String>;

pub(crate) enum RawValue {
    One(String),
    List(Vec<String>),
}

pub(crate) struct RawSetting<'a> {
    pub value: RawValue,
    /// The base of relative paths. It is empty for the working folder.
    pub folder: &'a Path,
}

impl RawSetting<'_> {
    fn text(&self) -> Parsed<&str> {
        match &self.value {
            RawValue::One(text) if text.trim().is_empty() => Err("must not be empty".into()),
            RawValue::One(text) => Ok(text.trim()),
            RawValue::List(_) => Err("takes one value, not a list".into()),
        }
    }

    fn must_be(&self, wanted: impl Display) -> String {
        format!("must be {wanted}, not {:?}", without_password(self.text().unwrap_or_default()))
    }

    fn checked(&self, wanted: &str, is_valid: impl Fn(&str) -> bool) -> Parsed<String> {
        let text = self.text()?;
        if is_valid(text) { Ok(text.to_owned()) } else { Err(self.must_be(wanted)) }
    }

    pub fn string(&self) -> Parsed<String> {
        self.text().map(str::to_owned)
    }

    pub fn path(&self) -> Parsed<PathBuf> {
        Ok(self.folder.join(self.text()?))
    }

    pub fn list<T>(&self, read: fn(&Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let items: Vec<&str> = match &self.value {
            RawValue::One(text) => text.split(',').filter(|item| !item.trim().is_empty()).collect(),
            RawValue::List(items) => items.iter().map(String::as_str).collect(),
        };
        let read_item = |item: &str| {
            read(&Self { value: RawValue::One(item.to_owned()), folder: self.folder })
                .map_err(|cause| format!("has an entry that {cause}"))
        };
        items.into_iter().map(read_item).collect()
    }

    /// As [`list`](Self::list), where a comma may also stand between the brokers of a URL.
    pub fn kafka_list<T>(&self, read: fn(&Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let RawValue::One(text) = &self.value else { return self.list(read) };
        let mut items: Vec<String> = Vec::new();
        for part in text.split(',').filter(|part| !part.trim().is_empty()) {
            let is_among_brokers = |it: &&mut String| {
                it.split_once("://").is_some_and(|(_, rest)| !rest.contains('?'))
                    && part.split(['/', '?']).next().is_some_and(|it| !it.contains('='))
                    && !part.contains("://")
            };
            match items.last_mut().filter(is_among_brokers) {
                Some(url) => url.extend([",", part]),
                None => items.push(part.into()),
            }
        }
        Self { value: RawValue::List(items), folder: self.folder }.list(read)
    }

    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Parsed<T> {
        let text = self.text()?;
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
        chosen.map(|&(_, value)| value).ok_or_else(|| {
            let names: Vec<&str> = choices.iter().map(|&(name, _)| name).collect();
            self.must_be(format_args!("one of {}", names.join(", "))) + &suggestion(text, &names)
        })
    }

    pub fn boolean(&self) -> Parsed<bool> {
        match self.text()?.to_ascii_lowercase().as_str() {
            "1" | "yes" | "on" => Ok(true),
            "0" | "no" | "off" => Ok(false),
            _ => self.choice(&[("true", true), ("false", false)]),
        }
    }

    pub fn log_level(&self) -> Parsed<String> {
        let levels = ["error", "warn", "info", "debug", "trace"].map(|level| (level, level));
        self.choice(&levels).map(str::to_owned)
    }

    pub fn number<T>(&self, range: RangeInclusive<T>) -> Parsed<T>
    where
        T: FromStr + PartialOrd + Display,
    {
        self.text()?.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
            self.must_be(format_args!("a whole number from {} to {}", range.start(), range.end()))
        })
    }

    pub fn duration(&self, least: Duration) -> Parsed<Duration> {
        let text = self.text()?;
        let duration = match text.parse::<f64>() {
            Ok(0.0) => Duration::ZERO,
            Ok(number) if number.is_finite() && number > 0.0 => {
                return Err(format!("needs a unit, as in \"{text}s\" or \"{text}ms\""));
            }
            // humantime would read months, where minutes are the likelier meaning.
            _ if text.ends_with('M') => return Err(self.must_be("in minutes (m) or days (d)")),
            _ => humantime::parse_duration(text)
                .map_err(|_| self.must_be("a duration such as 250ms, 1.5s, 10m, 2h or 30d"))?,
        };
        if duration < least {
            Err(self.must_be(format_args!("at least {}", format_duration(least))))
        } else if duration > MAX_DURATION {
            Err(self.must_be("at most 36500d"))
        } else {
            Ok(duration)
        }
    }

    pub fn bytes(&self, least: usize) -> Parsed<usize> {
        let text = self.text()?;
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let scale: Option<u64> = match unit.to_ascii_lowercase().as_str() {
            "" | "b" => Some(1),
            "kb" => Some(1_000),
            "mb" => Some(1_000_000),
            "gb" => Some(1_000_000_000),
            "tb" => Some(1_000_000_000_000),
            "kib" | "ki" => Some(1 << 10),
            "mib" | "mi" => Some(1 << 20),
            "gib" | "gi" => Some(1 << 30),
            "tib" | "ti" => Some(1 << 40),
            _ => None,
        };
        let bytes = scale
            .and_then(|scale| Some(number.trim().parse::<f64>().ok()? * scale as f64))
            .filter(|bytes| (0.0..=(usize::MAX / 4) as f64).contains(bytes))
            .ok_or_else(|| self.must_be("a size such as 64KiB, 512MiB or 2GB"))?;
        match least {
            _ if bytes as usize >= least => Ok(bytes as usize),
            MIB.. => Err(self.must_be(format_args!("at least {}MiB", least / MIB))),
            KIB.. => Err(self.must_be(format_args!("at least {}KiB", least / KIB))),
            _ => Err(self.must_be(format_args!("at least {least}B"))),
        }
    }

    pub fn address(&self) -> Parsed<String> {
        self.checked("host:port, such as 127.0.0.1:8080 or [::]:8080", is_address)
    }

    pub fn host(&self) -> Parsed<String> {
        let host = self.checked("a name such as roost.example, with no port", is_host)?;
        Ok(host.to_ascii_lowercase())
    }

    pub fn network(&self) -> Parsed<IpNet> {
        let text = self.text()?;
        (text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)))
            .map_err(|_| self.must_be("an IP address or a network, such as 10.0.0.0/8"))
    }

    /// Reads a token. No message quotes it.
    pub fn secret(&self) -> Parsed<String> {
        let text = self.text()?;
        match text.len() >= MIN_SECRET_BYTES && text.bytes().all(|it| it.is_ascii_graphic()) {
            true => Ok(text.to_owned()),
            false => Err(format!(
                "must be {MIN_SECRET_BYTES} or more ASCII characters without spaces, \
                 as from `openssl rand -hex 24`"
            )),
        }
    }

    pub fn app_address(&self) -> Parsed<String> {
        match self.text()?.strip_prefix("unix:") {
            Some("") => Err(self.must_be("unix: followed by a path")),
            Some(path) => Ok(format!("unix:{}", self.folder.join(path).display())),
            None => self.checked("host:port or unix:PATH", is_address),
        }
    }

    pub fn health_check(&self) -> Parsed<HealthCheck> {
        let is_valid = |HealthCheck { host, target, .. }: &HealthCheck| {
            (is_host(host) || is_address(host)) && is_made_of(target, "/-_.~%?&=+:@,;!$'()*")
        };
        let check = HealthCheck::parse(self.text()?).filter(is_valid);
        check.ok_or_else(|| {
            self.must_be("a path such as /healthz, or a URL such as https://shop.example/healthz")
        })
    }

    pub fn route(&self) -> Parsed<String> {
        self.checked("a path such as /price, outside /openrtb2/", |path| {
            path.starts_with('/') && is_made_of(path, "/-_.~%") && !path.starts_with("/openrtb2/")
        })
    }

    /// Reads a share such as `0.01` or `1%`.
    pub fn millionths(&self) -> Parsed<u32> {
        let text = self.text()?;
        let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |it| (it.trim(), 100.0));
        let share = number.parse::<f64>().ok().map(|number| number / whole);
        let share = share.filter(|it| *it == 0.0 || (1e-6..=1.0).contains(it));
        share
            .map(|it| (it * 1e6).round() as u32)
            .ok_or_else(|| self.must_be("0, or a share from 0.000001 to 1, such as 0.01"))
    }

    pub fn log_target(&self) -> Parsed<LogTarget> {
        match self.text()? {
            "-" => Ok(LogTarget::StandardError),
            _ => self.path().map(LogTarget::File),
        }
    }

    pub fn name(&self) -> Parsed<String> {
        self.checked("1 to 100 letters, digits, '-', '_' and '.'", is_name)
    }

    pub fn source(&self) -> Parsed<Source> {
        let forms = "TOPIC=file:PATH, TOPIC=unix:PATH or TOPIC=kafka://HOST:PORT/KAFKA_TOPIC, \
                     with an optional @NODE after the topic";
        Source::parse(self.text()?, self.folder).ok_or_else(|| self.must_be(forms))?
    }

    pub fn kafka_login(&self) -> Parsed<KafkaLogin> {
        KafkaLogin::parse(self.text()?)
    }

    pub fn token(&self) -> Parsed<String> {
        self.checked("an ASCII name without spaces or any of ()<>@,;:\\\"/[]?={}", |text| {
            is_made_of(text, "!#$%&'*+-.^_`|~")
        })
    }

    pub fn header_name(&self) -> Parsed<String> {
        let name = self.token()?.to_ascii_lowercase();
        if name.starts_with("x-roost-") {
            return Err("must not start with x-roost-: the router drops such headers".into());
        }
        Ok(name)
    }

    pub fn domain(&self) -> Parsed<String> {
        self.checked("a domain such as shop.example", |text| is_made_of(text, "-."))
    }

    pub fn key_prefix(&self) -> Parsed<String> {
        self.checked("text without spaces or braces", |text| {
            !text.contains(|it: char| it.is_whitespace() || it.is_control() || "{}".contains(it))
        })
    }

    /// The empty prefix matches every key. Outside a file's list, it is written as two quotes.
    pub fn key_prefixes(&self) -> Parsed<Vec<String>> {
        if matches!(&self.value, RawValue::One(text) if text.trim().is_empty()) {
            return Err(
                r#"is empty: leave it out to match no key, or write [""] to match all"#.into()
            );
        }
        let mut prefixes = self.list(|item| match &item.value {
            RawValue::One(text)
                if matches!(text.trim(), r#""""# | r#"[""]"#) || text.is_empty() =>
            {
                Ok(String::new())
            }
            _ => item.key_prefix(),
        })?;
        // Their order means nothing, so it must not pass for a change.
        prefixes.sort_unstable();
        prefixes.dedup();
        Ok(prefixes)
    }

    pub fn http_base(&self) -> Parsed<String> {
        let url = self.checked("a URL such as https://bid.example, with no query", |text| {
            let rest = text.strip_prefix("https://").or_else(|| text.strip_prefix("http://"));
            rest.is_some_and(|rest| {
                let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                (is_host(host) || is_address(host))
                    && (path.is_empty() || is_made_of(path, "/-_.~%"))
            })
        })?;
        Ok(url.trim_end_matches('/').to_owned())
    }

    /// Macros may stand only after the host, so that no request can choose where it is sent.
    pub fn sync_target(&self) -> Parsed<String> {
        self.checked("NAME=URL, such as adx=https://adx.example/match?uid=${ROOST_USER}", |text| {
            let Some((name, url)) = text.split_once('=') else { return false };
            let rest = url.strip_prefix("https://").or_else(|| url.strip_prefix("http://"));
            let host = rest.and_then(|rest| rest.split(['/', '?']).next()).unwrap_or_default();
            is_made_of(name, "-_.")
                && (is_host(host) || is_address(host))
                && url.bytes().all(|byte| byte.is_ascii_graphic())
        })
    }

    /// No message quotes the URL: in a malformed one, any part may be the password.
    pub fn redis_url(&self) -> Parsed<String> {
        let text = self.text()?;
        let scheme = match text.split_once("://") {
            Some((scheme, rest)) if REDIS_SCHEMES.contains(&scheme) => {
                let server = rest.rsplit('@').next().unwrap_or(rest);
                let is_valid = !server.is_empty() && !server.contains(char::is_whitespace);
                let cause = "must name a server, as in redis://127.0.0.1:6379";
                return if is_valid { Ok(text.to_owned()) } else { Err(cause.into()) };
            }
            Some((scheme, _)) => scheme,
            None => "",
        };
        Err(format!(
            "must be a URL such as redis://127.0.0.1:6379, with one of the schemes {}{}",
            REDIS_SCHEMES.join(", "),
            suggestion(scheme, &REDIS_SCHEMES)
        ))
    }
}

pub(crate) fn suggestion(text: &str, names: &[&str]) -> String {
    let longer = || names.iter().copied().find(|name| text.starts_with(name));
    let meant = nearest(text, names.iter().copied()).or_else(longer);
    meant.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
}

pub(crate) fn is_name(text: &str) -> bool {
    text.len() <= 100 && is_made_of(text, "-_.")
}

fn is_made_of(text: &str, punctuation: &str) -> bool {
    !text.is_empty()
        && text.chars().all(|it| it.is_ascii_alphanumeric() || punctuation.contains(it))
}

fn is_host(host: &str) -> bool {
    match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(literal) => literal.parse::<Ipv6Addr>().is_ok(),
        None => is_made_of(host, "-_."),
    }
}

pub(crate) fn is_address(text: &str) -> bool {
    text.rsplit_once(':').is_some_and(|(host, port)| is_host(host) && port.parse::<u16>().is_ok())
}

/// Hides a URL's credentials, and its query, which holds the password of a Unix socket.
pub(crate) fn without_password(url: &str) -> String {
    let start = url.find("://").filter(|&at| is_made_of(&url[..at], "+")).map_or(0, |at| at + 3);
    let (scheme, rest) = url.split_at(start);
    match (rest.rfind('@'), rest.find('?')) {
        // Either character may be part of the password.
        (Some(at), Some(query)) if query < at => format!("{scheme}***"),
        (Some(at), Some(query)) => format!("{scheme}***{}?***", &rest[at..query]),
        (Some(at), None) => format!("{scheme}***{}", &rest[at..]),
        (None, Some(query)) => format!("{scheme}{}?***", &rest[..query]),
        (None, None) => url.to_owned(),
    }
}
