//! The runner's jar. A cluster keeps it, so it is built once for each version of the sources.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use hyper::Method;
use serde::Deserialize;

use crate::{Flink, FlinkError, Result};

/// Each file's path and text.
const SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sources.rs"));
const COMPILER_LINES_SHOWN: usize = 12;

#[derive(Deserialize)]
struct Jars {
    files: Vec<Jar>,
}

#[derive(Deserialize)]
struct Jar {
    id: String,
    name: String,
}

impl Flink {
    /// The id of the runner on this cluster. If it is not there, this blocks while it is built
    /// against `home`.
    pub async fn runner(&self, home: Option<&Path>) -> Result<String> {
        let mut hasher = blake3::Hasher::new();
        SOURCES.iter().for_each(|(_, text)| _ = hasher.update(text.as_bytes()));
        let digest = &hasher.finalize().to_hex()[..32];
        let name = format!("roost-runner-{digest}.jar");
        let uploaded = async || {
            let jars = self.get::<Jars>("/jars").await.map_err(|error| match error {
                FlinkError::NotFound { .. } => {
                    self.refusal("it takes no jars; set web.submit.enable")
                }
                other => other,
            });
            Ok(jars?.files.into_iter().find(|jar| jar.name == name).map(|jar| jar.id))
        };
        if let Some(id) = uploaded().await? {
            return Ok(id);
        }
        let head = format!(
            "--{digest}\r\nContent-Disposition: form-data; name=\"jarfile\"; filename=\"{name}\"\r\n\r\n"
        );
        let jar = build(home).map_err(|error| FlinkError::Build(error.to_string()))?;
        let body = [head.as_bytes(), &jar, format!("\r\n--{digest}--\r\n").as_bytes()].concat();
        let form = format!("multipart/form-data; boundary={digest}");
        self.send::<serde_json::Value>(Method::POST, "/jars/upload", &form, body.into()).await?;
        uploaded().await?.ok_or_else(|| self.refusal("it has not kept the jar"))
    }
}

fn build(home: Option<&Path>) -> io::Result<Vec<u8>> {
    let unset =
        || io::Error::other("set FLINK_HOME to a folder that holds the cluster's version of Flink");
    let (libraries, folder) = (class_path(home.ok_or_else(unset)?)?, tempfile::tempdir()?);
    for (path, text) in SOURCES {
        let path = folder.path().join(path);
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(path, text)?;
    }
    let (mut javac, mut jar) = (java_tool("javac"), java_tool("jar"));
    javac.args(["--release", "17", "-encoding", "UTF-8", "-proc:none", "-nowarn", "-d", "classes"]);
    javac.arg("-cp").arg(libraries).args(SOURCES.iter().map(|(path, _)| path));
    jar.args(["--create", "--file", "runner.jar", "-C", "classes", "."]);
    run(javac.current_dir(&folder))?;
    run(jar.current_dir(&folder))?;
    fs::read(folder.path().join("runner.jar"))
}

pub(crate) fn class_path(home: &Path) -> io::Result<OsString> {
    let folder = std::path::absolute(home.join("lib"))?;
    let is_flink =
        |entry: fs::DirEntry| entry.file_name().to_string_lossy().starts_with("flink-dist");
    if fs::read_dir(&folder).is_ok_and(|entries| entries.flatten().any(is_flink)) {
        return Ok(folder.join("*").into());
    }
    let home = home.display();
    Err(io::Error::other(format!("FLINK_HOME is {home}, which has no lib/flink-dist*.jar")))
}

pub(crate) fn java_tool(name: &str) -> Command {
    let own = env::var_os("JAVA_HOME").map(|home| PathBuf::from(home).join("bin").join(name));
    Command::new(own.filter(|path| path.is_file()).unwrap_or(name.into()))
}

fn run(command: &mut Command) -> io::Result<()> {
    let tool = command.get_program().to_string_lossy().into_owned();
    let absent =
        |error| io::Error::other(format!("cannot run {tool} ({error}); install a JDK 17 or later"));
    let output = command.output().map_err(absent)?;
    let errors = String::from_utf8_lossy(&output.stderr);
    let shown = Vec::from_iter(errors.lines().take(COMPILER_LINES_SHOWN)).join("\n");
    let failure =
        || io::Error::other(format!("{tool} failed; the runner is made for Flink 2.3:\n{shown}"));
    output.status.success().then_some(()).ok_or_else(failure)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_or_wrong_home_is_named() {
        assert!(build(None).unwrap_err().to_string().starts_with("set FLINK_HOME"));
        let error = build(Some(Path::new("/usr"))).unwrap_err().to_string();
        assert_eq!(error, "FLINK_HOME is /usr, which has no lib/flink-dist*.jar");
    }
}
