//! What a TC string must say.

use roost_consent::{Signals, objection};

use crate::VENDOR;
use crate::encode::Vendors::{Bitfield, Ranges};
use crate::encode::{Restriction, Writer, consenting_tcf, disclosed, gpp, tcf};

fn consents(text: &str, vendor: Option<u16>) -> bool {
    let plain = objection(&Signals { gdpr: &[true], tcf: &[text], ..Signals::default() }, vendor);
    let wrapped = objection(
        &Signals { gdpr: &[true], gpp: &[&gpp(&[(2, text)])], ..Signals::default() },
        vendor,
    );
    assert_eq!(plain, wrapped, "{text}");
    plain.is_none()
}

fn consenting_vendors(text: &str) -> Vec<u16> {
    (0..=500).chain([u16::MAX]).filter(|&vendor| consents(text, Some(vendor))).collect()
}

fn check(cases: &[(&str, String, bool)]) {
    for (name, text, expected) in cases {
        assert_eq!(consents(text, Some(VENDOR)), *expected, "{name}: {text}");
    }
}

#[test]
fn purposes_1_3_and_4_need_consent() {
    check(&[
        ("just those", consenting_tcf(), true),
        ("all", tcf(|tcf| tcf.purposes = (1..=24).collect()), true),
        ("all but 1", tcf(|tcf| tcf.purposes = (2..=24).collect()), false),
        ("all but 3", tcf(|tcf| tcf.purposes = (1..=24).filter(|&id| id != 3).collect()), false),
        ("all but 4", tcf(|tcf| tcf.purposes = (1..=24).filter(|&id| id != 4).collect()), false),
        (
            "legitimate interest",
            tcf(|tcf| (tcf.purposes, tcf.legitimate_purposes) = (vec![1], vec![3, 4])),
            false,
        ),
        (
            "1 was not asked",
            tcf(|tcf| (tcf.purposes, tcf.purpose_one_treatment) = (vec![3, 4], true)),
            false,
        ),
    ]);
}

#[test]
fn only_listed_vendors_have_consent() {
    for (vendors, expected) in [
        (Bitfield(vec![]), vec![]),
        (Bitfield(vec![1, 6, 7, 499]), vec![1, 6, 7, 499]),
        (Ranges(vec![]), vec![]),
        (Ranges(vec![(300, 302), (5, 5), (65_000, 65_535)]), vec![5, 300, 301, 302, 65_535]),
        (Ranges(vec![(0, 2)]), vec![1, 2]),
    ] {
        let text = tcf(|tcf| {
            (tcf.vendors, tcf.legitimate_vendors) = (vendors, Bitfield((1..=60).collect()))
        });
        assert_eq!(consenting_vendors(&text), expected, "{text}");
        assert!(!consents(&text, None), "{text}");
    }
}

#[test]
fn a_restriction_on_our_purpose_and_vendor_objects_unless_it_requires_consent() {
    for (purpose, kind, vendors, expected) in [
        (1, 0, (42, 42), false),
        (3, 0, (42, 50), false),
        (4, 0, (1, 42), false),
        (1, 2, (42, 42), false),
        (4, 2, (1, 100), false),
        (3, 3, (42, 42), false),
        (3, 1, (42, 42), true),
        (2, 0, (42, 42), true),
        (7, 2, (42, 42), true),
        (3, 0, (1, 41), true),
        (3, 0, (43, 43), true),
    ] {
        let text = tcf(|tcf| {
            let harmless =
                || Restriction { purpose: 2, kind: 1, vendors: vec![(1, 900), (950, 950)] };
            tcf.legitimate_vendors = Ranges(vec![(3, 9), (42, 42)]);
            tcf.restrictions =
                vec![harmless(), Restriction { purpose, kind, vendors: vec![vendors] }, harmless()];
        });
        assert_eq!(
            consents(&text, Some(VENDOR)),
            expected,
            "purpose {purpose}, type {kind}, vendors {vendors:?}"
        );
    }
}

#[test]
fn a_string_must_be_valid() {
    let with_underscores = tcf(|tcf| tcf.vendors = Bitfield((1..=99).collect()));
    check(&[
        ("version 1", tcf(|tcf| tcf.version = 1), false),
        ("version 3", tcf(|tcf| tcf.version = 3), false),
        ("the policy of 2.0", tcf(|tcf| tcf.policy = 2), true),
        ("the policy of 2.2", tcf(|tcf| tcf.policy = 4), true),
        ("global scope", tcf(|tcf| tcf.service_specific = false), false),
        ("a backward range", tcf(|tcf| tcf.legitimate_vendors = Ranges(vec![(9, 3)])), false),
        ("padded", consenting_tcf() + "AA==", true),
        ("standard base64", with_underscores.replace('_', "/"), true),
        ("a stray character", consenting_tcf() + "!", false),
        ("16 KiB", format!("{:A<16378}", consenting_tcf()), true),
        ("over 16 KiB", format!("{:A<16385}", consenting_tcf()), false),
    ]);
}

#[test]
fn a_core_cut_anywhere_gives_no_consent() {
    let text = tcf(|tcf| {
        tcf.restrictions = vec![Restriction { purpose: 2, kind: 0, vendors: vec![(1, 9)] }]
    });
    for length in 0..=text.len() {
        assert_eq!(consents(&text[..length], Some(VENDOR)), length == text.len(), "{length}");
    }
}

#[test]
fn later_segments_are_optional_but_must_not_contradict_the_core() {
    let with = |segments: &str| format!("{}.{segments}", consenting_tcf());
    let (us, others) =
        (disclosed(Bitfield(vec![7, 42])), disclosed(Ranges(vec![(1, 41), (43, 99)])));
    check(&[
        ("disclosed", with(&us), true),
        ("disclosed in a range", with(&disclosed(Ranges(vec![(40, 50)]))), true),
        ("not disclosed", with(&others), false),
        ("not disclosed, after the publisher's", with(&format!("YAAAAAAAAAAA.{others}")), false),
        ("an empty list", with(&disclosed(Bitfield(vec![]))), true),
        ("a cut list", with(&us[..5]), false),
        ("the publisher's purposes", with("YAAAAAAAAAAA"), true),
        ("the allowed vendors of 2.0", with("QAAA"), true),
        ("an unknown type", with(&Writer::default().int(3, 4).int(24, 0).text()), false),
        ("an empty segment", with(""), false),
    ]);
}

#[test]
fn the_specifications_example_lacks_only_the_purposes() {
    let example = "CQSbk4AQSbk4ANwAAAENAwCgAAAAAAAAAAYgACPAAAAA.IDKQA4AAgAKAGQAygAAA.YAAAAAAAAAAA";
    assert_eq!(consenting_vendors(example), []);
    // Purposes 1 to 4 are the low bits of character 25.
    assert_eq!(consenting_vendors(&format!("{}P{}", &example[..25], &example[26..])), [1, 2, 3, 4]);
}
