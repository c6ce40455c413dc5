//! Who may be told apart by where exactly they are.

use roost_consent::{Signals, permits_precise_location};

use crate::encode::{Writer, gpp, tcf, us_core};
use crate::us::SECTIONS;

#[test]
fn under_the_gdpr_every_tcf_string_must_have_special_feature_1() {
    let yes = &*tcf(|tcf| tcf.special_features = vec![1]);
    let no = &*tcf(|tcf| tcf.special_features = (2..=12).collect());
    let (gpp_yes, gpp_no) = (&*gpp(&[(2, yes)]), &*gpp(&[(2, no)]));
    let none = Signals::default();
    let cases = [
        (none, true),
        (Signals { gdpr: &[false], tcf: &[no], ..none }, true),
        (Signals { gdpr: &[true], tcf: &[yes], ..none }, true),
        (Signals { gpp: &[gpp_yes], gpp_sections: &[2], ..none }, true),
        (Signals { gdpr: &[true], ..none }, false),
        (Signals { tcf: &[no], ..none }, false),
        (Signals { gdpr: &[true], tcf: &[yes, no], ..none }, false),
        (Signals { gdpr: &[true], tcf: &["yes"], ..none }, false),
        (Signals { gpp: &[gpp_no], gpp_sections: &[2], ..none }, false),
        (Signals { gdpr: &[true], tcf: &[yes], gpp: &[gpp_no], ..none }, false),
    ];
    for (signals, expected) in cases {
        assert_eq!(permits_precise_location(&signals), expected, "{signals:?}");
    }
}

fn permits(id: u64, section: &str, gpp_sections: &[i64]) -> bool {
    let text = gpp(&[(id, section)]);
    permits_precise_location(&Signals { gpp: &[&text], gpp_sections, ..Signals::default() })
}

#[test]
fn a_us_section_forbids_it_by_its_own_answer_on_geolocation_alone() {
    for (id, version, fields) in SECTIONS {
        let number = match id {
            8 => Some(3),
            15 => Some(11),
            10 | 24.. => None,
            _ => Some(8),
        };
        let place = number.zip(fields.find('s')).map(|(number, first)| first + number - 1);
        for (at, answer) in (0..fields.len()).flat_map(|at| [(at, 0), (at, 1)]) {
            let answers =
                format!("{}{answer}{}", "2".repeat(at), "2".repeat(fields.len() - at - 1));
            let (section, refuses) = (us_core(version, &answers), Some(at) == place && answer == 1);
            assert_eq!(permits(id, &section, &[id as i64]), !refuses, "section {id}: {answers}");
            assert_eq!(permits(id, &section, &[]), !refuses, "section {id}: {answers}");
            assert!(permits(id, &section, &[-1]), "section {id} does not apply");
        }
    }
    for id in 25..=27 {
        for (answers, expected) in [("11111112", true), ("22222221", false)] {
            let sensitive_data = Writer::default().answers(answers).text();
            let section = format!("{}.{sensitive_data}", us_core(1, "11 111 22 0 0"));
            assert_eq!(permits(id, &section, &[]), expected, "section {id}: {answers}");
        }
    }
}
