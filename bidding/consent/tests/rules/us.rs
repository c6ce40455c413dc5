//! The US Privacy string, and the US sections of GPP.

use roost_consent::{Objection, Signals};

use crate::encode::{Writer, gpp, us_core};
use crate::{decide, decide_gpp};

/// Id, version, and a letter for each answer: notice, opt-out, sensitive data, child, further use, MSPA.
pub const SECTIONS: [(u64, u64, &str); 23] = [
    (7, 1, "nnnnnnOOOssssssssssssCCfmmm"),
    (7, 2, "nnnnnnOOOssssssssssssssssCCCfmmm"),
    (7, 1, "nnnnnnOOOssssssssssssssssCCCfmmm"),
    (8, 1, "nnnOOsssssssssCCfmmm"),
    (9, 1, "nnnOOssssssssCmmm"),
    (10, 1, "nnnOOsssssssCmmm"),
    (11, 1, "nnnnOOssssssssCmmm"),
    (12, 1, "nnnOOssssssssCCCmmm"),
    (13, 1, "nnnOOssssssssCCCfmmm"),
    (14, 1, "nnnOOssssssssCCCfmmm"),
    (15, 1, "nnnOOsssssssssssCCCfmmm"),
    (16, 1, "nnnOOssssssssCfmmm"),
    (17, 1, "nnnOOsssssssssCCCCCfmmm"),
    (18, 1, "nnnnOOssssssssCmmm"),
    (19, 1, "nnnOOssssssssCfmmm"),
    (20, 1, "nnnOOssssssssCCCfmmm"),
    (21, 1, "nnnOOssssssssssCCCCCfmmm"),
    (22, 1, "nnnOOssssssssCfmmm"),
    (23, 1, "nnnOOssssssssCfmmm"),
    (24, 1, "mmnnnOOf"),
    (25, 1, "mmnnnOOCf"),
    (26, 1, "mmnnnOOCf"),
    (27, 1, "mmnnnOOCf"),
];

fn permits(id: u64, section: &str) -> bool {
    decide_gpp(&gpp(&[(id, section)]), &[id as i64]).is_none()
}

#[test]
fn us_privacy_objects_to_an_opt_out_and_to_anything_malformed() {
    let permitting = ["1YNN", "1---", "1NNN", "1-N-", "1YNY"];
    let opted_out = ["1NYN", "1-Y-", "1YYY"];
    let malformed =
        ["1Y-N", "1--N", "2YNN", "1ynn", "1YN", "1YNNN", "1XNN", "1YNX", "1YÑ", "${US_PRIVACY}"];
    for text in [&permitting[..], &opted_out, &malformed].concat() {
        let expected = (!permitting.contains(&text)).then_some(Objection::UsPrivacy);
        assert_eq!(
            decide(Signals { us_privacy: &["1---", " ", text], ..Signals::default() }),
            expected,
            "{text}"
        );
        assert_eq!(permits(6, text), expected.is_none(), "{text}");
    }
}

#[test]
fn only_an_opt_out_a_child_without_consent_or_an_undefined_answer_objects() {
    for (id, version, fields) in SECTIONS {
        for (at, field) in fields.char_indices() {
            for answer in 0..4 {
                let answers =
                    format!("{}{answer}{}", "2".repeat(at), "2".repeat(fields.len() - at - 1));
                let objects = answer == 3 || answer == 1 && field.is_uppercase();
                assert_eq!(
                    permits(id, &us_core(version, &answers)),
                    !objects,
                    "section {id}: {answers}"
                );
            }
        }
    }
}

#[test]
fn a_core_may_be_padded_but_not_cut() {
    for (id, version, fields) in SECTIONS {
        let core = us_core(version, &"2".repeat(fields.len()));
        assert!(permits(id, &format!("{core}AA")), "section {id}");
        assert!(!permits(id, &core[..core.len() - 1]), "section {id}");
        assert!(!permits(id, ""), "section {id}");
    }
}

#[test]
fn padding_does_not_turn_the_mspa_modes_of_national_version_1_into_children() {
    assert!(permits(7, &(us_core(1, "111111 222 000000000000 00 0 111") + "AA")));
}

#[test]
fn an_unknown_version_objects() {
    for (id, _, fields) in SECTIONS.into_iter().filter(|section| section.0 < 24) {
        for version in [0, if id == 7 { 3 } else { 2 }] {
            assert!(
                !permits(id, &us_core(version, &"2".repeat(fields.len()))),
                "section {id}, version {version}"
            );
        }
    }
}

#[test]
fn global_privacy_control_objects() {
    let gpc = |kind, set| Writer::default().int(2, kind).int(1, set).text();
    for (id, version, fields) in SECTIONS.into_iter().filter(|section| section.0 <= 24) {
        let core = us_core(version, &"2".repeat(fields.len()));
        for (subsection, expected) in
            [(gpc(1, 0), true), (gpc(1, 1), false), (gpc(2, 0), false), ("".into(), false)]
        {
            assert_eq!(
                permits(id, &format!("{core}.{subsection}")),
                expected,
                "section {id}: {subsection}"
            );
        }
    }
}

#[test]
fn the_newest_states_are_read_with_or_without_a_header() {
    let alone = |id, version| Writer::default().int(6, id).int(6, version).int(12, 0).text();
    let listing = |id, subsection| {
        Writer::default().int(6, id).int(6, 1).int(12, 1).int(1, 0).fibonacci(subsection).text()
    };
    let (core, opted_out) = (&us_core(1, "11 111 22 0 0"), &us_core(1, "11 111 21 0 0"));
    let sensitive_data = &Writer::default().answers("12121212").text();
    for (id, section, expected) in [
        (24, format!("{}.{core}", alone(24, 1)), true),
        (24, format!("{}.{opted_out}", alone(24, 1)), false),
        (24, format!("{}.{core}.QA", listing(24, 1)), true),
        (24, format!("{}.{core}.YA", listing(24, 1)), false),
        (24, format!("{}.{core}", listing(24, 1)), false),
        (24, format!("{}.{core}.QA", listing(24, 2)), false),
        (24, format!("{}.{core}", alone(24, 2)), false),
        (24, format!("{core}.QA.YA"), false),
        (25, format!("{}.{core}", alone(24, 1)), false),
        (25, format!("{}.{core}.{sensitive_data}", listing(25, 1)), true),
        (26, format!("{core}.{sensitive_data}"), true),
        (27, format!("{opted_out}.{sensitive_data}"), false),
        (27, format!("{core}.YA"), false),
    ] {
        assert_eq!(permits(id, &section), expected, "section {id}: {section}");
    }
}
