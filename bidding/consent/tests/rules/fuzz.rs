//! No input panics or takes long, and a bad string is never outvoted by a good one.

use std::time::{Duration, Instant};

use fastrand::Rng;
use roost_consent::Signals;

use crate::encode::Vendors::Ranges;
use crate::encode::{ALPHABET, Restriction, Writer, consenting_tcf, disclosed, gpp, tcf, us_core};
use crate::us::SECTIONS;
use crate::{decide, decide_gpp};

fn in_each_place(strings: &[&str]) -> [bool; 3] {
    let none = Signals::default();
    [
        Signals { tcf: strings, ..none },
        Signals { us_privacy: strings, ..none },
        Signals { gpp: strings, ..none },
    ]
    .map(|signals| decide(signals).is_none())
}

fn valid_strings() -> Vec<String> {
    let ranged = tcf(|tcf| {
        tcf.vendors = Ranges(vec![(1, 1), (30, 50)]);
        tcf.restrictions = vec![Restriction { purpose: 3, kind: 1, vendors: vec![(40, 44)] }];
    });
    let full = format!("{ranged}.{}.YAAAAAAAAAAA", disclosed(Ranges(vec![(1, 99)])));
    let mut strings = vec![
        consenting_tcf(),
        "1YNN".into(),
        gpp(&[(2, &full), (6, "1---"), (24, "YBABY.BVaA.QA")]),
        full,
    ];
    strings.extend(
        SECTIONS.map(|(id, version, fields)| {
            gpp(&[(id, &us_core(version, &"2".repeat(fields.len())))])
        }),
    );
    strings
}

fn mutate(text: &str, rng: &mut Rng) -> String {
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..=bytes.len());
        let end = (at + 1).min(bytes.len());
        match rng.u8(..8) {
            0 => bytes.truncate(at),
            1 => bytes.insert(at, b".~= "[rng.usize(..4)]),
            2 => bytes.insert(at, rng.u8(..)),
            3 => bytes.extend_from_within(at..),
            _ => drop(bytes.splice(at..end, [ALPHABET[rng.usize(..64)]])),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[test]
fn a_valid_string_beside_a_mutant_changes_nothing() {
    let (mut rng, valid) = (Rng::with_seed(1), valid_strings());
    let (rounds, mut permitted) = (30_000, 0);
    for original in valid.iter().cycle().take(rounds) {
        let place = in_each_place(&[original]).iter().position(|&permits| permits).expect(original);
        let mutant = mutate(original, &mut rng);
        let alone = in_each_place(&[&mutant])[place];
        assert_eq!(in_each_place(&[original, &mutant])[place], alone, "{mutant}");
        permitted += usize::from(alone);
    }
    assert!(
        (rounds / 20..rounds / 2).contains(&permitted),
        "{permitted} mutants permit, so one side goes untested"
    );
}

#[test]
fn random_bytes_object() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..5_000 {
        let bytes: Vec<u8> = (0..rng.usize(16..200)).map(|_| rng.u8(..)).collect();
        let text = String::from_utf8_lossy(&bytes);
        assert_eq!(in_each_place(&[&text]), [false; 3], "{text:?}");
        assert!(decide_gpp(&gpp(&[(rng.u64(1..30), &text)]), &[]).is_some(), "{text:?}");
    }
}

#[test]
fn huge_and_expanding_inputs_take_little_time() {
    let widest_ranges = tcf(|tcf| tcf.vendors = Ranges(vec![(1, u16::MAX); 2_900]));
    let mut widest_header = Writer::default();
    widest_header.int(6, 3).int(6, 1).int(12, 4_095).int(1, 1).fibonacci(1).fibonacci(65_535);
    let widest_header = widest_header.text() + &"~".repeat(16_000);
    let huge = ["C", "_", "~", ".", "=", "é"].map(|unit| unit.repeat(4 << 20));
    let (wrapped, named_again_and_again) = (gpp(&[(2, &widest_ranges)]), vec![2; 200_000]);

    let start = Instant::now();
    assert_eq!(in_each_place(&[&widest_ranges]), [true, false, false]);
    assert_eq!(decide_gpp(&wrapped, &named_again_and_again), None);
    for text in huge.iter().chain([&widest_header]) {
        assert_eq!(in_each_place(&[text]), [false; 3]);
    }
    // Expanding the ranges, or reading a section each time that it is named, would take far longer.
    assert!(start.elapsed() < Duration::from_secs(2), "{:?}", start.elapsed());
}
