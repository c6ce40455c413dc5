//! A visitor of the shop, who keeps cookies as a browser does and checks every answer.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;

use crate::support::*;

/// A request that got a 5xx or a broken response, and so may or may not have taken effect.
pub type Failed = String;

#[derive(Clone)]
pub struct Visitor {
    pub router: SocketAddr,
    cookies: BTreeMap<String, String>,
    /// The name under which they are logged in.
    name: Option<String>,
    /// The items that a successful answer has shown in their cart.
    cart: Vec<String>,
    /// The cookies with which they last logged out.
    ended_session: Option<BTreeMap<String, String>>,
    /// Their latest requests and the answers, for the message of a failed check.
    history: Vec<String>,
}

impl Visitor {
    pub fn new(router: SocketAddr) -> Self {
        Self {
            router,
            cookies: BTreeMap::new(),
            name: None,
            cart: Vec::new(),
            ended_session: None,
            history: Vec::new(),
        }
    }

    /// Roost's id for them.
    pub fn user(&self) -> &str {
        &self.cookies["roost_uid"]
    }

    #[track_caller]
    pub fn get(&mut self, path: &str) -> Message {
        self.try_get(path).unwrap()
    }

    pub fn log_in(&mut self) -> Result<(), Failed> {
        let name = format!("visitor{}", fastrand::u32(..));
        let reply = self.visit(&format!("/login?name={name}"))?;
        self.name = Some(name);
        self.check(&reply);
        Ok(())
    }

    pub fn add_item(&mut self) -> Result<(), Failed> {
        self.add("")
    }

    /// Before it saves the session, the app connects to the Unix socket `hold` and waits for its end.
    pub fn add_item_held_by(&mut self, hold: &str) -> Result<(), Failed> {
        self.add(&format!("&hold={hold}"))
    }

    fn add(&mut self, more_query: &str) -> Result<(), Failed> {
        let item = format!("item{}", fastrand::u32(..));
        let reply = self.visit(&format!("/add?item={item}{more_query}"))?;
        self.cart.push(item);
        self.check(&reply);
        Ok(())
    }

    /// After a failure they may be logged in or out, so the next call must be this one again.
    pub fn log_out(&mut self) -> Result<(), Failed> {
        let cookies = self.cookies.clone();
        let reply = self.visit("/logout")?;
        (self.name, self.cart, self.ended_session) = (None, Vec::new(), Some(cookies));
        self.check(&reply);
        Ok(())
    }

    /// Checks their login and cart, and that the cookies from before their last logout are void.
    pub fn look(&mut self) -> Result<(), Failed> {
        let reply = self.visit("/show")?;
        self.check(&reply);
        let Some(cookies) = self.ended_session.clone() else { return Ok(()) };
        Self { cookies, history: self.history.clone(), ..Self::new(self.router) }.look()
    }

    fn check(&mut self, reply: &Message) {
        let (shown, history) = (reply.json(), self.history.join("\n"));
        assert_eq!(shown["name"].as_str(), self.name.as_deref(), "the login is wrong:\n{history}");
        let cart = Vec::from_iter(shown["cart"].items().iter().map(|item| item.text().to_owned()));
        assert!(self.cart.iter().all(|item| cart.contains(item)), "an item is lost:\n{history}");
        self.cart = cart;
    }

    fn visit(&mut self, path: &str) -> Result<Message, Failed> {
        const REQUESTS_SHOWN: usize = 8;
        let cookies = self.cookie_header();
        let reply = self.try_get(path);
        let answer = match &reply {
            Ok(reply) => {
                let node = reply.header("x-roost-node").unwrap_or("the router");
                format!("{} from {node}: {:.300}", reply.status(), reply.text().replace('\n', " "))
            }
            Err(error) => error.to_string(),
        };
        let line = format!("{} {path} ({cookies})\n    {answer}", now_ms());
        self.history.drain(..self.history.len().saturating_sub(REQUESTS_SHOWN));
        self.history.push(line.clone());
        reply.ok().filter(|reply| reply.status() < 500).map(Message::ok).ok_or(line)
    }

    fn cookie_header(&self) -> String {
        let pairs = self.cookies.iter().map(|(name, value)| format!("{name}={value}"));
        format!("Cookie: {}", Vec::from_iter(pairs).join("; "))
    }

    /// A browser takes the cookies of any head, even if the status is 5xx or the body breaks off.
    fn try_get(&mut self, path: &str) -> io::Result<Message> {
        let (host, cookies) = (self.router, self.cookie_header());
        let mut wire = Wire::tcp(self.router);
        wire.try_send(format!("GET {path} HTTP/1.1\r\nHost: {host}\r\n{cookies}\r\n\r\n"))?;
        let head = wire.head()?;
        for cookie in head.all("set-cookie") {
            let (name, value) = cookie.split(';').next().unwrap().split_once('=').unwrap();
            if cookie.contains("Max-Age=0") {
                self.cookies.remove(name);
            } else {
                self.cookies.insert(name.into(), value.into());
            }
        }
        Ok(Message { body: wire.body(&head)?, ..head })
    }
}
