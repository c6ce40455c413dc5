//! One entry of the setting `sources`.

use std::fmt;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub topic: String,
    /// The node that ingests the source. Unset, it is the process's first node.
    pub node: Option<String>,
    /// Whether `path` is a Unix socket to listen on, and not a file to follow.
    pub is_socket: bool,
    pub path: PathBuf,
}

impl Source {
    /// Takes `TOPIC[@NODE]=file:PATH` or `TOPIC[@NODE]=unix:PATH`. It does not check the names.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (names, place) = text.split_once('=')?;
        let (topic, node) =
            names.split_once('@').map_or((names, None), |(a, b)| (a, Some(b.into())));
        let (kind, path) = place.split_once(':').filter(|(_, path)| !path.is_empty())?;
        let is_socket = kind == "unix";
        let source = Self { topic: topic.into(), node, is_socket, path: path.into() };
        (is_socket || kind == "file").then_some(source)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is_socket { "unix" } else { "file" };
        write!(formatter, "{}={kind}:{}", self.topic, self.path.display())
    }
}
