//! Where each stack's page and app are, and how its server starts.

use std::net::SocketAddr;
use std::process::Command;

use crate::support::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Stack {
    Django,
    Php,
    Rack,
    Rails,
    Express,
}

impl Stack {
    pub fn page(self) -> &'static str {
        match self {
            Self::Django => "docs/django.md",
            Self::Php => "docs/php.md",
            Self::Rack | Self::Rails => "docs/rack.md",
            Self::Express => "docs/express.md",
        }
    }

    /// Its folder under `apps/`.
    pub fn folder(self) -> &'static str {
        match self {
            Self::Django => "django",
            Self::Php => "php",
            Self::Rack => "rack",
            Self::Rails => "rails",
            Self::Express => "express",
        }
    }

    /// The command runs in the project's folder. Every server takes several requests at once.
    pub fn server(self, address: SocketAddr) -> Command {
        let (host, port) = (address.ip().to_string(), address.port().to_string());
        let address = address.to_string();
        let command = |program: &str, args: &[&str], variables: &[(&str, &str)]| {
            let mut command = Command::new(program);
            command.args(args).envs(variables.iter().copied());
            command
        };
        match self {
            Self::Django => command(
                &std::env::var("TEST_PYTHON").unwrap_or("/usr/bin/python3".into()),
                &["-m", "django", "runserver", "--noreload", "--settings=settings", &address],
                &[],
            ),
            // The colon keeps the system's own folder, which loads the extension.
            Self::Php => command(
                "php",
                &["-S", &address],
                &[("PHP_INI_SCAN_DIR", ":."), ("PHP_CLI_SERVER_WORKERS", "8")],
            ),
            Self::Rack | Self::Rails => command(
                "rackup",
                &["--server", "webrick", "--env", "production", "--host", &host, "--port", &port],
                &[],
            ),
            Self::Express => {
                let packages = project_file("target/express/node_modules");
                let variables = [
                    ("NODE_PATH", packages.to_str().unwrap()),
                    ("SESSION_SECRET", "only for tests"),
                ];
                command("node", &["app.js", &host, &port], &variables)
            }
        }
    }
}
