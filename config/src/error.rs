//! What is wrong with the settings, and where.

use std::fmt;
use std::path::PathBuf;

/// Where a setting was given.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    File(PathBuf),
    Line {
        file: PathBuf,
        line: usize,
        column: usize,
    },
    Variable(String),
    /// A command-line flag, by its dotted key.
    Flag(&'static str),
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(file) => file.display().fmt(formatter),
            Self::Line { file, line, column } => {
                write!(formatter, "{}:{line}:{column}", file.display())
            }
            Self::Variable(name) => name.escape_debug().fmt(formatter),
            Self::Flag(key) => write!(formatter, "--{}", key.replace(['_', '.'], "-")),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{origin}: {message}")]
pub struct Fault {
    pub origin: Origin,
    pub message: String,
}

/// Every fault that was found. It prints one a line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", faults.iter().map(Fault::to_string).collect::<Vec<_>>().join("\n"))]
pub struct SettingsError {
    pub faults: Vec<Fault>,
}
