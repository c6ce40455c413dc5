//! Reading the requests of the binary protocol.

use roost_model::limits::{MAX_KEY_BYTES, MAX_VALUE_BYTES};

use super::compose::VERSION;
use super::packet::{HEADER_BYTES, Header, REQUEST_MAGIC, RequestId, Status, big_endian};
use super::reply::{FixedReply, ReplyFormat};
use super::request::{
    Action, Binary, BinaryAction, Direction, KeyOp, Mode, Parsed, Request, StatsKind, Storage,
};

/// As the `exptime` of a count, this says not to create a missing item.
const DO_NOT_CREATE: i64 = u32::MAX as i64;

#[derive(Clone, Copy)]
enum Command {
    Get { with_key: bool },
    GetAndTouch { with_key: bool },
    Touch,
    Store(Mode),
    Count(Direction),
    Delete,
    Flush,
    Stat,
    Noop,
    Version,
    Sync,
    Quit,
}

impl Command {
    /// The command, and whether this is its quiet form. Like a memcached without SASL, Roost knows
    /// neither SASL's opcodes nor that of `verbosity`.
    #[inline]
    fn of(opcode: u8) -> Option<(Self, bool)> {
        let (command, quiet_opcode) = match opcode {
            0x00 | 0x09 => (Self::Get { with_key: false }, Some(0x09)),
            0x0c | 0x0d => (Self::Get { with_key: true }, Some(0x0d)),
            0x1d | 0x1e => (Self::GetAndTouch { with_key: false }, Some(0x1e)),
            0x23 | 0x24 => (Self::GetAndTouch { with_key: true }, Some(0x24)),
            0x01 | 0x11 => (Self::Store(Mode::Set), Some(0x11)),
            0x02 | 0x12 => (Self::Store(Mode::Add), Some(0x12)),
            0x03 | 0x13 => (Self::Store(Mode::Replace), Some(0x13)),
            0x0e | 0x19 => (Self::Store(Mode::Append), Some(0x19)),
            0x0f | 0x1a => (Self::Store(Mode::Prepend), Some(0x1a)),
            0x04 | 0x14 => (Self::Delete, Some(0x14)),
            0x05 | 0x15 => (Self::Count(Direction::Up), Some(0x15)),
            0x06 | 0x16 => (Self::Count(Direction::Down), Some(0x16)),
            0x07 | 0x17 => (Self::Quit, Some(0x17)),
            0x08 | 0x18 => (Self::Flush, Some(0x18)),
            0x0a => (Self::Noop, None),
            0x0b => (Self::Version, None),
            0x10 => (Self::Stat, None),
            0x1c => (Self::Touch, None),
            0x73 => (Self::Sync, None),
            _ => return None,
        };
        Some((command, quiet_opcode == Some(opcode)))
    }

    /// Checks that the request has the parts that the command takes, and no others.
    #[inline]
    fn check(self, header: &Header, value_bytes: usize) -> Result<(), Status> {
        let (needed, optional, absent) = (1..=MAX_KEY_BYTES, 0..=MAX_KEY_BYTES, 0..=0);
        let (extras_bytes, key_bytes) = match self {
            Self::Get { .. } | Self::Delete | Self::Store(Mode::Append | Mode::Prepend) => {
                (0, needed)
            }
            Self::GetAndTouch { .. } | Self::Touch => (4, needed),
            Self::Store(_) => (8, needed),
            Self::Count(_) => (20, needed),
            Self::Stat => (0, optional),
            Self::Flush if header.extras_bytes > 0 => (4, absent),
            Self::Flush | Self::Noop | Self::Version | Self::Sync | Self::Quit => (0, absent),
        };
        if header.extras_bytes != extras_bytes
            || !key_bytes.contains(&header.key_bytes)
            || value_bytes > 0 && !matches!(self, Self::Store(_))
        {
            Err(Status::InvalidArguments)
        } else if value_bytes > MAX_VALUE_BYTES {
            Err(Status::TooLarge)
        } else {
            Ok(())
        }
    }
}

/// Reads the first request in `input`. The result does not depend on how the input arrived.
pub(super) fn parse(input: &[u8]) -> Parsed<'_> {
    let Some(&magic) = input.first() else { return Parsed::Incomplete { needed: 1 } };
    if magic != REQUEST_MAGIC {
        let cause = "a binary request does not start with the magic byte";
        let request = Request::Fatal { reply: FixedReply::NONE, cause };
        return Parsed::Request { request, used: 1 };
    }
    let Some(header) = Header::read(input) else {
        return Parsed::Incomplete { needed: HEADER_BYTES };
    };
    let Some(value_bytes) = header.body_bytes.checked_sub(header.extras_bytes + header.key_bytes)
    else {
        // Nothing says where the next request starts, and a value must not run as commands.
        let reply = FixedReply::binary(header.id, Status::UnknownCommand);
        let cause = "a binary request's key and extras are longer than its body";
        return Parsed::Request { request: Request::Fatal { reply, cause }, used: HEADER_BYTES };
    };
    let checked = Command::of(header.id.opcode)
        .ok_or(Status::UnknownCommand)
        .and_then(|known| known.0.check(&header, value_bytes).map(|()| known));
    // The value of a refused request is skipped as it arrives, so its length costs no memory.
    let used = header.value_start() + if checked.is_ok() { value_bytes } else { 0 };
    let Some(packet) = input.get(..used) else { return Parsed::Incomplete { needed: used } };
    let request = match checked {
        Ok((command, quiet)) => request(command, quiet, &header, packet),
        Err(status) => refusal(status, header.id, &packet[header.key_start()..], value_bytes),
    };
    Parsed::Request { request, used }
}

#[cold]
fn refusal(status: Status, id: RequestId, key: &[u8], skip: usize) -> Request<'_> {
    let reply = FixedReply::binary(id, status);
    match Command::of(id.opcode) {
        // A client may take an error for the end of its multi-get, and misread all that follows.
        Some((Command::Get { .. } | Command::GetAndTouch { .. }, true)) => {
            Request::Fatal { reply, cause: "a binary multi-get holds an invalid request" }
        }
        Some((Command::Store(_) | Command::Count(_) | Command::Delete | Command::Flush, true)) => {
            Request::Invalid { reply, skip, lost_write: Some(key) }
        }
        _ => Request::Invalid { reply, skip, lost_write: None },
    }
}

/// `packet` has passed [`Command::check`].
#[inline]
fn request<'a>(command: Command, quiet: bool, header: &Header, packet: &'a [u8]) -> Request<'a> {
    let Header { id, cas, .. } = *header;
    let extras = &packet[HEADER_BYTES..header.key_start()];
    let (key, value) = packet[header.key_start()..].split_at(header.key_bytes);
    // All extras end in an `exptime`, and a command without extras has none.
    let (numbers, exptime) = extras.split_at(extras.len().saturating_sub(4));
    let (exptime, format) = (big_endian(exptime) as i64, ReplyFormat::Binary(id));
    let action = match command {
        Command::Get { with_key } => BinaryAction::Get { with_key, touch: None },
        Command::GetAndTouch { with_key } => BinaryAction::Get { with_key, touch: Some(exptime) },
        Command::Touch => BinaryAction::Touch(exptime),
        Command::Store(mode) => {
            // With a token, memcached takes even an `add` for a compare-and-swap.
            let mode = if mode == Mode::Add && cas.is_some() { Mode::Set } else { mode };
            let flags = big_endian(numbers) as u32;
            BinaryAction::Store(Storage { mode, value, flags, exptime, cas })
        }
        Command::Count(direction) => {
            let (delta, initial) = (big_endian(&numbers[..8]), big_endian(&numbers[8..]));
            let initial = (exptime != DO_NOT_CREATE).then_some(initial);
            BinaryAction::Count { direction, delta, initial, exptime, cas }
        }
        Command::Delete => BinaryAction::Delete { cas },
        Command::Flush => return Request::FlushAll { exptime, quiet, format },
        Command::Stat => {
            let kind =
                if key.is_empty() { Some(StatsKind::General) } else { StatsKind::named(key) };
            let unknown = || refusal(Status::NotFound, id, key, 0);
            return kind.map_or_else(unknown, |kind| Request::Stats(kind, format));
        }
        Command::Noop => return Request::Reply(FixedReply::binary(id, Status::Success)),
        Command::Version => {
            return Request::Reply(FixedReply::Binary(id, Status::Success, VERSION.as_bytes()));
        }
        Command::Sync => return Request::Sync(format),
        Command::Quit if quiet => return Request::Quit(FixedReply::NONE),
        Command::Quit => return Request::Quit(FixedReply::binary(id, Status::Success)),
    };
    let action = Action::Binary(Binary { id, quiet, action });
    Request::Key(KeyOp { key: key.into(), action, noreply: false })
}
