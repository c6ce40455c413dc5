//! Redis URLs. No message repeats any part of one, since a typo can put the password anywhere.

use std::fmt;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;

const REDIS_PORT: u16 = 6379;
const SENTINEL_PORT: u16 = 26379;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Endpoint {
    Tcp(String, u16),
    Unix(PathBuf),
}

impl Endpoint {
    /// `HOST`, `HOST:PORT` or `[IPV6]:PORT`.
    fn parse(text: &str, default_port: u16) -> Result<Self, &'static str> {
        let (host, port) = match text.strip_prefix('[') {
            Some(rest) => rest.split_once(']').ok_or("an IPv6 address lacks its `]`")?,
            None => text.split_at(text.find(':').unwrap_or(text.len())),
        };
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte);
        if host.is_empty() || !host.bytes().all(allowed) {
            return Err("a host is missing, or is not a name or an address");
        }
        let port = match port {
            "" => Some(default_port),
            _ => port.strip_prefix(':').and_then(|port| port.parse().ok()).filter(|&port| port > 0),
        };
        Ok(Self::Tcp(host.into(), port.ok_or("a port is not a number from 1 to 65535")?))
    }

    /// The address in a Cluster node's reply. An unknown host means that node's own.
    pub fn announced(&self, host: &str, port: u16) -> Self {
        match (host, self) {
            ("" | "?", Self::Tcp(own, _)) => Self::Tcp(own.clone(), port),
            _ => Self::Tcp(host.into(), port),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(host, port) if host.contains(':') => write!(formatter, "[{host}]:{port}"),
            Self::Tcp(host, port) => write!(formatter, "{host}:{port}"),
            Self::Unix(path) => path.display().fmt(formatter),
        }
    }
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Login {
    pub user: Option<String>,
    pub password: Option<String>,
    pub database: u32,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Topology {
    Single,
    Sentinel { name: String, login: Login },
    Cluster,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Url {
    pub topology: Topology,
    /// The server, the sentinels, or some of the Cluster's nodes. Never empty.
    pub endpoints: Vec<Endpoint>,
    pub login: Login,
    pub is_tls: bool,
}

impl Url {
    pub fn is_cluster(&self) -> bool {
        self.topology == Topology::Cluster
    }

    pub fn parse(text: &str) -> Result<Self, &'static str> {
        const SCHEMES: &str = "it must start with redis://, rediss://, unix://, \
            redis+sentinel://, rediss+sentinel://, redis+cluster:// or rediss+cluster://";
        let (scheme, rest) = text.trim().split_once("://").ok_or(SCHEMES)?;
        let scheme = scheme.to_ascii_lowercase().replace("valkey", "redis");
        let (is_tls, form) = match scheme.split_once('+').unwrap_or((&scheme, "")) {
            ("unix", "") => (false, "unix"),
            ("redis", form @ ("" | "unix" | "sentinel" | "cluster")) => (false, form),
            ("rediss", form @ ("" | "sentinel" | "cluster")) => (true, form),
            _ => return Err(SCHEMES),
        };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        if query.contains('@') {
            return Err("in a password, write `?` as %3F and `@` as %40");
        }
        let (user_info, rest) = match rest.rsplit_once('@') {
            Some(parts) if !rest.starts_with('/') => parts,
            _ => ("", rest),
        };
        let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
        let mut login = Login { user: text_of(user)?, password: text_of(password)?, database: 0 };
        let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));

        let (endpoints, name, database) = match form {
            "unix" => {
                let path = text_of(path)?.filter(|_| hosts.is_empty());
                let path =
                    path.ok_or("a socket's path must be absolute, as in unix:///run/r.sock")?;
                (vec![Endpoint::Unix(format!("/{path}").into())], None, "")
            }
            "sentinel" => {
                let (name, database) = path.split_once('/').unwrap_or((path, ""));
                let name = text_of(name)?.ok_or("the master's name must follow the sentinels")?;
                (endpoints_of(hosts, SENTINEL_PORT)?, Some(name), database)
            }
            _ => (endpoints_of(hosts, REDIS_PORT)?, None, path),
        };
        login.database = database_of(database)?;

        let mut sentinel = Login::default();
        for (option, value) in form_urlencoded::parse(query.replace('+', "%2B").as_bytes()) {
            match &*option {
                "db" => login.database = database_of(&value)?,
                "user" => login.user = Some(value.into()),
                "pass" | "password" => login.password = Some(value.into()),
                "sentinel_user" if name.is_some() => sentinel.user = Some(value.into()),
                "sentinel_password" if name.is_some() => sentinel.password = Some(value.into()),
                _ => {
                    return Err("the options after `?` are db, user and password, \
                        and with Sentinel sentinel_user and sentinel_password");
                }
            }
        }
        if login.user.is_some() && login.password.is_none() {
            return Err("write the login as USER:PASSWORD@ or :PASSWORD@");
        }
        let topology = match (name, form) {
            (Some(name), _) => Topology::Sentinel { name, login: sentinel },
            (_, "cluster") if login.database != 0 => return Err("a Cluster has only database 0"),
            (_, "cluster") => Topology::Cluster,
            _ if endpoints.len() > 1 => {
                return Err("several hosts need redis+sentinel:// or redis+cluster://");
            }
            _ => Topology::Single,
        };
        Ok(Self { topology, endpoints, login, is_tls })
    }
}

/// Names the server, for messages.
impl fmt::Display for Url {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at = self.endpoints.iter().map(Endpoint::to_string).collect::<Vec<_>>().join(",");
        match &self.topology {
            Topology::Single => write!(formatter, "Redis at {at}"),
            Topology::Sentinel { name, .. } => write!(formatter, "Redis {name:?} (Sentinel {at})"),
            Topology::Cluster => write!(formatter, "Redis Cluster at {at}"),
        }
    }
}

fn endpoints_of(hosts: &str, default_port: u16) -> Result<Vec<Endpoint>, &'static str> {
    hosts.split(',').map(|host| Endpoint::parse(host.trim(), default_port)).collect()
}

fn text_of(encoded: &str) -> Result<Option<String>, &'static str> {
    let text = percent_decode_str(encoded).decode_utf8().map_err(|_| "an escape is not UTF-8")?;
    Ok(Some(text.into_owned()).filter(|text| !text.is_empty()))
}

fn database_of(text: &str) -> Result<u32, &'static str> {
    match text.trim_end_matches('/') {
        "" => Ok(0),
        number => number.parse().map_err(|_| "the database is not a number"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_gives_its_server_and_login() {
        let cases = [
            ("redis://a", "Redis at a:6379 :/0"),
            (" REDISS://:p%40w@a:7/3\n", "Redis at a:7 :p@w/3 tls"),
            ("valkey://ann:p@/w:+@[::1]:7/", "Redis at [::1]:7 ann:p@/w:+/0"),
            ("unix:///run/r@1.sock?db=2&user=u&pass=a+b", "Redis at /run/r@1.sock u:a+b/2"),
            ("redis+unix://:pw@/r%20s", "Redis at /r s :pw/0"),
            ("redis+sentinel://u:p@a,b:7/main/4", "Redis \"main\" (Sentinel a:26379,b:7) u:p/4"),
            ("rediss+cluster://a:1, b", "Redis Cluster at a:1,b:6379 :/0 tls"),
        ];
        for (text, expected) in cases {
            let url = Url::parse(text).unwrap();
            let Login { user, password, database } = url.login.clone();
            let (user, password) = (user.unwrap_or_default(), password.unwrap_or_default());
            let tls = if url.is_tls { " tls" } else { "" };
            assert_eq!(format!("{url} {user}:{password}/{database}{tls}"), expected);
        }
    }

    #[test]
    fn a_bad_url_names_its_fault() {
        let cases = [
            ("localhost:6379", "must start with"),
            ("rediss+unix:///r", "must start with"),
            ("redis://", "host is missing"),
            ("redis://ann:secret", "port"),
            ("redis://a:70000", "port"),
            ("redis://[::1", "lacks its"),
            ("redis://a/x", "database"),
            ("redis://a,b", "several hosts"),
            ("redis://secret@a", "USER:PASSWORD@"),
            ("redis://:se?cret@a", "%3F"),
            ("redis://a?sentinel_password=x", "options"),
            ("unix://relative.sock", "absolute"),
            ("redis+sentinel://a", "master's name"),
            ("redis+cluster://a/1", "only database 0"),
        ];
        for (text, fault) in cases {
            assert!(Url::parse(text).err().unwrap().contains(fault), "{text}");
        }
    }
}
