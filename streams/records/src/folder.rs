//! Keeps paths inside a folder.

use std::io;
use std::path::{Component, Path, PathBuf};

/// Where paths may lead.
#[derive(Clone, Debug)]
pub enum Folder {
    /// Any path; a relative one starts at the working directory.
    Anywhere,
    /// Only files inside this folder.
    Under(PathBuf),
}

#[derive(Debug, thiserror::Error)]
#[error("the path {path:?} {cause}")]
pub struct PathError {
    path: String,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("names no file")]
    NoFile,
    #[error("is absolute: give it relative to the folder for task files")]
    Absolute,
    #[error("contains `..`: a task may use only the folder for task files")]
    Parent,
    #[error("follows a symbolic link out of the folder that it must stay in")]
    LinkOutside,
    #[error("follows a symbolic link that leads nowhere")]
    BrokenLink,
    #[error("cannot be followed: {0}")]
    Io(#[from] io::Error),
}

impl Folder {
    /// The file that `path` names, which need not exist yet. Links are checked as they are now,
    /// so resolve a path each time that it is opened.
    pub fn resolve(&self, path: &str) -> Result<PathBuf, PathError> {
        let resolved = match self {
            _ if matches!(path.rsplit('/').next(), Some("" | ".")) => Err(Cause::NoFile),
            Self::Anywhere => Ok(path.into()),
            Self::Under(root) => confine(root, Path::new(path)),
        };
        resolved.map_err(|cause| PathError { path: path.into(), cause })
    }
}

fn confine(root: &Path, path: &Path) -> Result<PathBuf, Cause> {
    let root = match root.canonicalize() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => root.to_owned(),
        other => other?,
    };
    let mut resolved = root.clone();
    for component in path.components() {
        match component {
            Component::Prefix(_) | Component::RootDir => return Err(Cause::Absolute),
            Component::ParentDir => return Err(Cause::Parent),
            Component::CurDir => continue,
            Component::Normal(name) => resolved.push(name),
        }
        match resolved.symlink_metadata() {
            Ok(metadata) if metadata.is_symlink() => {
                resolved = resolved.canonicalize().map_err(|_| Cause::BrokenLink)?;
                if !resolved.starts_with(&root) {
                    return Err(Cause::LinkOutside);
                }
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
            _ => {}
        }
    }
    Ok(resolved)
}
