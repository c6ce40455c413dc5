//! The messages between parent and child, each after its length in four bytes.

use std::io::{self, Read, Write};

use roost_model::Stored;
use serde::{Deserialize, Serialize};

use crate::failure::Fault;

pub const MAX_SOURCE_BYTES: usize = 1 << 20;
pub const MAX_RECORD_BYTES: usize = 4 << 20;
pub const MAX_RESULT_BYTES: usize = 1 << 20;
/// A batch whose results take more fails, and is run again in parts.
pub const MAX_BATCH_RESULT_BYTES: usize = 6 << 20;
/// Leaves room for the largest source and record, or for a batch's results and details.
pub const MAX_MESSAGE_BYTES: usize = 8 << 20;

/// The parent's first message. The child confines itself, then sends an empty [`Reply`].
#[derive(Serialize, Deserialize)]
pub struct Start {
    pub memory_bytes: usize,
    /// The child runs a worker, and not batches of a `udf`.
    pub is_worker: bool,
}

/// With no records, the source is evaluated but not called.
#[derive(Serialize, Deserialize)]
pub struct Request<'a> {
    pub source: &'a str,
    #[serde(borrow)]
    pub records: Vec<&'a str>,
}

/// A result or a fault for each record, or one fault for the whole batch.
pub type Answers = Result<Vec<Result<String, Fault>>, Fault>;

#[derive(Serialize, Deserialize)]
pub struct Reply(pub Answers);

impl Stored<'_> for Start {
    const WHAT: &'static str = "sandbox start";
    const FORMAT: u8 = 1;
}

impl<'a> Stored<'a> for Request<'a> {
    const WHAT: &'static str = "sandbox request";
    const FORMAT: u8 = 1;
}

impl Stored<'_> for Reply {
    const WHAT: &'static str = "sandbox reply";
    const FORMAT: u8 = 1;
}

pub fn send<'a>(output: &mut impl Write, message: &impl Stored<'a>) -> io::Result<()> {
    let mut bytes = vec![0; 4];
    message.encode_into(&mut bytes);
    let length = bounded(bytes.len() - 4)? as u32;
    bytes[..4].copy_from_slice(&length.to_be_bytes());
    output.write_all(&bytes)?;
    output.flush()
}

pub fn receive<'a, T: Stored<'a>>(input: &mut impl Read, buffer: &'a mut Vec<u8>) -> io::Result<T> {
    let mut length = [0; 4];
    input.read_exact(&mut length)?;
    buffer.resize(bounded(u32::from_be_bytes(length) as usize)?, 0);
    input.read_exact(buffer)?;
    T::decode(buffer).map_err(io::Error::other)
}

fn bounded(length: usize) -> io::Result<usize> {
    match length <= MAX_MESSAGE_BYTES {
        true => Ok(length),
        false => Err(io::Error::other("a message is too long")),
    }
}
