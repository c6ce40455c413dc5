//! Binary requests and responses, written apart from the store's own code for them.

use fastrand::Rng;

pub const GET: u8 = 0x00;
pub const SET: u8 = 0x01;
pub const DELETE: u8 = 0x04;
pub const INCR: u8 = 0x05;
pub const NOOP: u8 = 0x0a;
pub const GETKQ: u8 = 0x0d;
pub const STAT: u8 = 0x10;
pub const SETQ: u8 = 0x11;

/// Get, getq, getk and getkq.
const GETS: [u8; 4] = [GET, 0x09, 0x0c, GETKQ];
/// Touch, gat, gatq, gatk and gatkq.
const TOUCHES: [u8; 5] = [0x1c, 0x1d, 0x1e, 0x23, 0x24];
/// Set, add and replace, and their quiet forms.
const STORES: [u8; 6] = [SET, 0x02, 0x03, SETQ, 0x12, 0x13];
/// Append and prepend, and their quiet forms.
const JOINS: [u8; 4] = [0x0e, 0x0f, 0x19, 0x1a];
/// Incr and decr, and their quiet forms.
pub const COUNTS: [u8; 4] = [INCR, 0x06, 0x15, 0x16];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Packet {
    pub opcode: u8,
    /// It is 0 in a request.
    pub status: u16,
    pub opaque: u32,
    pub cas: u64,
    pub extras: Vec<u8>,
    pub key: Vec<u8>,
    pub value: Vec<u8>,
}

impl Packet {
    pub fn new(opcode: u8, key: impl AsRef<[u8]>) -> Self {
        Self { opcode, key: key.as_ref().into(), ..Self::default() }
    }

    pub fn store(opcode: u8, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        Self { extras: vec![0; 8], value: value.as_ref().into(), ..Self::new(opcode, key) }
    }

    pub fn count(opcode: u8, key: &str, delta: u64, initial: u64, exptime: u32) -> Self {
        let extras = [&delta.to_be_bytes()[..], &initial.to_be_bytes(), &exptime.to_be_bytes()];
        Self { extras: extras.concat(), ..Self::new(opcode, key) }
    }

    pub fn bytes(&self) -> Vec<u8> {
        let body = [&self.extras[..], &self.key, &self.value].concat();
        let mut bytes = vec![0x80, self.opcode];
        bytes.extend((self.key.len() as u16).to_be_bytes());
        bytes.extend([self.extras.len() as u8, 0, 0, 0]);
        bytes.extend((body.len() as u32).to_be_bytes());
        bytes.extend(self.opaque.to_be_bytes());
        bytes.extend(self.cas.to_be_bytes());
        [bytes, body].concat()
    }

    /// Reads one response.
    pub fn read(from: &mut impl std::io::Read) -> Self {
        let mut take = |count| {
            let mut bytes = vec![0; count];
            from.read_exact(&mut bytes).expect("a whole response");
            bytes
        };
        let [magic, opcode, key, extras, data_type, status, body, opaque, cas] =
            [1, 1, 2, 1, 1, 2, 4, 4, 8].map(|width| {
                take(width).into_iter().fold(0, |number, byte| number * 256 + u64::from(byte))
            });
        assert_eq!((magic, data_type), (0x81, 0));
        let [extras, key, value] = [extras, key, body - extras - key].map(|it| take(it as usize));
        let (opcode, status, opaque) = (opcode as u8, status as u16, opaque as u32);
        Self { opcode, status, opaque, cas, extras, key, value }
    }
}

pub fn wire(requests: &[Packet]) -> Vec<u8> {
    requests.iter().flat_map(Packet::bytes).collect()
}

pub fn responses(mut bytes: &[u8]) -> Vec<Packet> {
    std::iter::from_fn(|| (!bytes.is_empty()).then(|| Packet::read(&mut bytes))).collect()
}

fn pick<T, const N: usize>(random: &mut Rng, choices: [T; N]) -> T {
    random.choice(choices).unwrap()
}

/// A well-formed request without a `cas` token, on one of a few keys.
pub fn random_packet(random: &mut Rng) -> Packet {
    let key = pick(random, ["a", "{u}:a", "a b\r\n\0", &"k".repeat(250)]).to_owned();
    // None is only white space or passes 2^63: memcached then reads beyond the end of the value.
    let value =
        pick(random, ["", "x", "x\r\n", "0", "7", "99", " 12", "5 x", "-4", "999999999999"]);
    // Expiries are thousands of seconds apart, so that the time a test takes cannot confuse them.
    let exptime: u32 = pick(random, [0, 0, 0, 2000, 6000, 2_592_000, 2_592_001]);
    let packet = match random.u8(..40) {
        0..7 => Packet::new(pick(random, GETS), key),
        7..12 => {
            let extras = exptime.to_be_bytes().into();
            Packet { extras, ..Packet::new(pick(random, TOUCHES), key) }
        }
        12..22 => {
            let extras = [pick(random, [0, 1, u32::MAX]), exptime].map(u32::to_be_bytes).concat();
            Packet { extras, ..Packet::store(pick(random, STORES), key, value) }
        }
        22..25 => Packet { value: value.into(), ..Packet::new(pick(random, JOINS), key) },
        25..33 => {
            let [delta, initial] = [(); 2].map(|()| pick(random, [0, 1, 95, 1 << 40]));
            let exptime = pick(random, [exptime, exptime, u32::MAX]);
            Packet::count(pick(random, COUNTS), &key, delta, initial, exptime)
        }
        33..38 => Packet::new(pick(random, [DELETE, 0x14]), key),
        _ => {
            let flush = Packet::new(pick(random, [0x08, 0x18]), "");
            let others = [
                Packet { extras: vec![0; pick(random, [0, 4])], ..flush },
                // Noop, version, verbosity and SASL's list of mechanisms.
                Packet::new(pick(random, [NOOP, 0x0b, 0x1b, 0x20]), ""),
                // SASL's two steps.
                Packet { value: value.into(), ..Packet::new(pick(random, [0x21, 0x22]), "PLAIN") },
                Packet { value: value.into(), ..Packet::new(pick(random, [0x1f, 0x30, 0xff]), "") },
                Packet::new(STAT, pick(random, ["reset", "nonsense"])),
            ];
            pick(random, others)
        }
    };
    Packet { opaque: random.u32(..u32::MAX), ..packet }
}
