//! When the GDPR applies, and which strings count then.

use roost_consent::Objection::{Gdpr, Gpp, UsPrivacy};
use roost_consent::{Objection, Signals, objection};

use crate::decide;
use crate::encode::{consenting_tcf, gpp, refusing_tcf};

/// Flags, TCF strings, GPP strings, named sections, and the answer.
type Case<'a> = (&'a [bool], &'a [&'a str], &'a [&'a str], &'a [i64], Option<Objection>);

fn check(cases: &[Case<'_>]) {
    for &(gdpr, tcf, gpp, gpp_sections, expected) in cases {
        let signals = Signals { gdpr, tcf, gpp, gpp_sections, us_privacy: &[] };
        assert_eq!(decide(signals), expected, "{signals:?}");
    }
}

#[test]
fn it_applies_by_flag_by_named_section_or_by_a_string_without_a_flag() {
    let no = &*refusing_tcf();
    let gpp_no = &*gpp(&[(2, no), (6, "1YNN")]);
    check(&[
        (&[], &[], &[], &[], None),
        (&[true], &[], &[], &[], Some(Gdpr)),
        (&[false, true], &[no], &[], &[], Some(Gdpr)),
        (&[true], &[], &[], &[-1], Some(Gdpr)),
        (&[false], &[no, "junk"], &[], &[], None),
        (&[], &[no], &[], &[], Some(Gdpr)),
        (&[], &[no], &[], &[-1], Some(Gdpr)),
        (&[], &["junk"], &[], &[], Some(Gdpr)),
        (&[], &["", " \t"], &[], &[], None),
        (&[false], &[], &[gpp_no], &[2], Some(Gdpr)),
        (&[false], &[], &[], &[2], Some(Gdpr)),
        (&[], &[], &[gpp_no], &[], Some(Gdpr)),
        (&[], &[], &[gpp_no], &[6], None),
        (&[], &[], &[gpp_no], &[-1], None),
        (&[false], &[], &[gpp_no], &[], None),
    ]);
}

#[test]
fn it_needs_one_string_and_consent_in_all() {
    let (yes, no) = (&*consenting_tcf(), &*refusing_tcf());
    let (gpp_yes, gpp_no) = (&*gpp(&[(2, yes)]), &*gpp(&[(2, no)]));
    check(&[
        (&[true], &[yes], &[], &[], None),
        (&[], &[yes], &[], &[], None),
        (&[true], &["", &format!(" {yes}\n")], &[], &[], None),
        (&[true], &[""], &[], &[], Some(Gdpr)),
        (&[true], &[yes, no], &[], &[], Some(Gdpr)),
        (&[true], &[yes, "junk"], &[], &[], Some(Gdpr)),
        (&[], &[], &[gpp_yes], &[2], None),
        (&[true], &[], &[gpp_yes], &[-1], None),
        (&[true], &[no], &[gpp_yes], &[2], Some(Gdpr)),
        (&[true], &[yes], &[gpp_yes, gpp_no], &[2], Some(Gdpr)),
        (&[true], &[yes], &[gpp_no], &[-1], Some(Gdpr)),
        (&[true], &[yes], &[], &[2], Some(Gpp)),
        (&[true], &[yes], &["junk"], &[], Some(Gpp)),
        (&[false], &[], &[&gpp(&[(2, "junk")])], &[], Some(Gpp)),
    ]);
}

#[test]
fn a_vendor_id_matters_only_under_it() {
    let signals =
        Signals { tcf: &[&consenting_tcf()], us_privacy: &["1YNN"], ..Signals::default() };
    assert_eq!(objection(&signals, None), Some(Gdpr));
    assert_eq!(objection(&Signals { gdpr: &[false], ..signals }, None), None);
}

#[test]
fn the_first_rule_that_objects_is_named() {
    let all =
        Signals { gdpr: &[true], us_privacy: &["1YYN"], gpp: &["junk"], ..Signals::default() };
    assert_eq!(decide(all), Some(Gdpr));
    assert_eq!(decide(Signals { tcf: &[&consenting_tcf()], ..all }), Some(UsPrivacy));
    assert_eq!(decide(Signals { gdpr: &[], us_privacy: &[], ..all }), Some(Gpp));
}
