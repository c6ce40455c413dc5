//! The binary protocol's packets: a header, and then extras, a key and a value.

pub(super) const HEADER_BYTES: usize = 24;
pub(super) const REQUEST_MAGIC: u8 = 0x80;
const RESPONSE_MAGIC: u8 = 0x81;

/// What a response repeats of its request, so that the client can match the two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestId {
    pub(super) opcode: u8,
    opaque: [u8; 4],
}

/// The header of a request. Its lengths are as sent, and may contradict each other.
#[derive(Clone, Copy)]
pub(super) struct Header {
    pub id: RequestId,
    pub extras_bytes: usize,
    pub key_bytes: usize,
    pub body_bytes: usize,
    /// A token of 0 is none.
    pub cas: Option<u64>,
}

impl Header {
    #[inline]
    pub fn read(input: &[u8]) -> Option<Self> {
        let header: &[u8; HEADER_BYTES] = input.first_chunk()?;
        Some(Self {
            id: RequestId { opcode: header[1], opaque: *header[12..].first_chunk()? },
            extras_bytes: header[4].into(),
            key_bytes: big_endian(&header[2..4]) as usize,
            body_bytes: big_endian(&header[8..12]) as usize,
            cas: Some(big_endian(&header[16..])).filter(|&cas| cas != 0),
        })
    }

    #[inline]
    pub fn key_start(&self) -> usize {
        HEADER_BYTES + self.extras_bytes
    }

    #[inline]
    pub fn value_start(&self) -> usize {
        self.key_start() + self.key_bytes
    }
}

#[inline]
pub(super) fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// Visits the key of each request in `input`, up to the first that is cut short or is no request.
pub(crate) fn for_each_key<'a>(mut input: &'a [u8], mut visit: impl FnMut(&'a [u8])) {
    while let Some(header) = Header::read(input).filter(|_| input[0] == REQUEST_MAGIC) {
        if let Some(key @ [_, ..]) = input.get(header.key_start()..header.value_start()) {
            visit(key);
        }
        input = input[HEADER_BYTES..].get(header.body_bytes..).unwrap_or_default();
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    #[default]
    Success = 0x00,
    NotFound = 0x01,
    Exists = 0x02,
    TooLarge = 0x03,
    InvalidArguments = 0x04,
    NotStored = 0x05,
    NotANumber = 0x06,
    NotAllowed = 0x20,
    UnknownCommand = 0x81,
    InternalError = 0x84,
    TemporaryFailure = 0x86,
}

impl Status {
    /// The value that memcached sends with the status. It never sends the last two.
    pub(super) fn message(self) -> &'static [u8] {
        match self {
            Self::NotFound => b"Not found",
            Self::Exists => b"Data exists for key.",
            Self::TooLarge => b"Too large.",
            Self::InvalidArguments => b"Invalid arguments",
            Self::NotStored => b"Not stored.",
            Self::NotANumber => b"Non-numeric server-side value for incr or decr",
            Self::NotAllowed => b"Auth failure.",
            Self::UnknownCommand => b"Unknown command",
            Self::Success | Self::InternalError | Self::TemporaryFailure => b"",
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Response<'a> {
    pub status: Status,
    pub cas: u64,
    pub extras: &'a [u8],
    pub key: &'a [u8],
    pub value: &'a [u8],
}

impl Response<'_> {
    pub fn of(status: Status) -> Self {
        Self { status, value: status.message(), ..Self::default() }
    }

    #[inline]
    pub fn write(&self, id: RequestId, out: &mut Vec<u8>) {
        let body_bytes = self.extras.len() + self.key.len() + self.value.len();
        let mut header = [0; HEADER_BYTES];
        (header[0], header[1], header[4]) = (RESPONSE_MAGIC, id.opcode, self.extras.len() as u8);
        header[2..4].copy_from_slice(&(self.key.len() as u16).to_be_bytes());
        header[6..8].copy_from_slice(&(self.status as u16).to_be_bytes());
        header[8..12].copy_from_slice(&(body_bytes as u32).to_be_bytes());
        header[12..16].copy_from_slice(&id.opaque);
        header[16..].copy_from_slice(&self.cas.to_be_bytes());
        for part in [&header, self.extras, self.key, self.value] {
            out.extend_from_slice(part);
        }
    }
}
