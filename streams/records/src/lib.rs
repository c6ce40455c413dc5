//! The files that tasks read, write and append to. Records cross this API as JSON text, and
//! every call blocks.

mod folder;
mod format;
mod read;
mod write;

pub use folder::{Folder, PathError};
pub use read::{Chunks, Column, Place, ReadError, RecordFile, Records, inflating, json_text};
pub use write::{Appender, Replacer, create_folders_above, sync_folder_of};
