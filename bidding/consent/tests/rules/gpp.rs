//! The GPP header, and which sections apply.

use roost_consent::Objection::{Gdpr, Gpp};
use roost_consent::Signals;

use crate::encode::{Writer, gpp, us_core};
use crate::{decide, decide_gpp};

fn virginia(sale: char) -> String {
    us_core(1, &format!("111 {sale}2 00000000 0 200"))
}

#[test]
fn the_named_sections_apply_or_else_all() {
    let text = gpp(&[
        (2, "junk"),
        (6, "1YNN"),
        (9, &virginia('1')),
        (16, &us_core(1, "111 22 00000000 0 0200")),
    ]);
    for (named, expected) in [
        (&[6][..], None),
        (&[16, 6, 6], None),
        (&[-1], None),
        (&[9], Some(Gpp)),
        (&[6, 9], Some(Gpp)),
        (&[-1, 9], Some(Gpp)),
        (&[6, 8], Some(Gpp)),
        (&[], Some(Gdpr)),
    ] {
        assert_eq!(decide_gpp(&text, named), expected, "{named:?}");
    }
    assert_eq!(decide_gpp(&gpp(&[(6, "1YNN"), (9, &virginia('2'))]), &[]), None);
    assert_eq!(decide_gpp(&gpp(&[(6, "1YNN"), (9, &virginia('1'))]), &[]), Some(Gpp));
}

#[test]
fn an_unknown_section_objects_only_if_it_applies() {
    for id in [1, 3, 4, 5, 28, 31, 32, 38, 4_000] {
        let unknown = virginia('2');
        let mut sections = [(id, &*unknown), (6, "1YNN")];
        sections.sort();
        let text = gpp(&sections);
        let answers = [&[6][..], &[], &[id as i64]].map(|named| decide_gpp(&text, named));
        assert_eq!(answers, [None, Some(Gpp), Some(Gpp)], "{id}");
    }
    for id in [0, -2, 6 + (1 << 32), i64::MIN, i64::MAX] {
        assert_eq!(decide_gpp(&gpp(&[(6, "1YNN")]), &[id]), Some(Gpp), "{id}");
    }
}

#[test]
fn every_string_must_have_the_named_sections() {
    let (yes, no) = (&*gpp(&[(9, &virginia('2'))]), &*gpp(&[(9, &virginia('1'))]));
    for (strings, gpp_sections, expected) in [
        (&[yes, " ", yes][..], &[9][..], None),
        (&[yes, no], &[9], Some(Gpp)),
        (&[yes, &gpp(&[(6, "1YNN")])], &[9], Some(Gpp)),
        (&[], &[9], Some(Gpp)),
        (&[""], &[9], Some(Gpp)),
        (&[""], &[], None),
        (&[], &[-1], None),
    ] {
        let signals = Signals { gpp: strings, gpp_sections, ..Signals::default() };
        assert_eq!(decide(signals), expected, "{signals:?}");
    }
}

#[test]
fn a_header_must_match_its_sections() {
    let header = |kind, version| {
        Writer::default().int(6, kind).int(6, version).int(12, 1).int(1, 0).fibonacci(6).text()
    };
    for (name, text, expected) in [
        ("well formed", header(3, 1) + "~1YNN", None),
        ("no sections", gpp(&[]), None),
        ("another type", header(2, 1) + "~1YNN", Some(Gpp)),
        ("another version", header(3, 2) + "~1YNN", Some(Gpp)),
        ("a section too few", header(3, 1), Some(Gpp)),
        ("a section too many", header(3, 1) + "~1YNN~1YYN", Some(Gpp)),
        ("a number without an end", format!("DBAB{}~1YNN", "A".repeat(99)), Some(Gpp)),
        ("over 16 KiB", gpp(&[(9, &format!("{:A<16384}", virginia('2')))]), Some(Gpp)),
    ] {
        assert_eq!([decide_gpp(&text, &[]), decide_gpp(&text, &[-1])], [expected; 2], "{name}");
    }
}

#[test]
fn offsets_in_a_header_count_from_the_end_of_a_range() {
    let mut header = Writer::default();
    header
        .int(6, 3)
        .int(6, 1)
        .int(12, 2)
        .int(1, 1)
        .fibonacci(4)
        .fibonacci(2)
        .int(1, 0)
        .fibonacci(3);
    assert_eq!(decide_gpp(&format!("{}~x~x~1YNN~{}", header.text(), virginia('2')), &[6, 9]), None);
}

#[test]
fn the_specifications_examples_have_the_sections_that_it_states() {
    let no_consent = "CPXxRfAPXxRfAAfKABENB-CgAAAAAAAAAAYgAAAAAAAA";
    assert_eq!(gpp(&[(2, no_consent)]), format!("DBABM~{no_consent}"));
    for (header, rest, named, expected) in [
        ("DBABM", "", &[][..], Some(Gdpr)),
        ("DBABM", "", &[6], Some(Gpp)),
        ("DBACNY", "~1YNN", &[], Some(Gdpr)),
        ("DBACNY", "~1YNN", &[6], None),
        ("DBACNYA", "~1YNN", &[6], None),
        ("DBABjw", "~1YNN", &[6], None),
        ("DBABjw", "~1YNN", &[], Some(Gpp)),
    ] {
        assert_eq!(
            decide_gpp(&format!("{header}~{no_consent}{rest}"), named),
            expected,
            "{header} {named:?}"
        );
    }
}
