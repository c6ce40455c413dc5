//! The input's lines are GPP section ids, then a TCF, a US Privacy and a GPP string.
#![no_main]

use roost_consent::{Signals, objection, permits_precise_location};

const VENDOR: Option<u16> = Some(42);

libfuzzer_sys::fuzz_target!(|input: &str| {
    let mut lines = input.lines();
    let [ids, tcf, us_privacy, gpp] = std::array::from_fn(|_| lines.next().unwrap_or_default());
    let gpp_sections = &Vec::from_iter(ids.split(',').filter_map(|id| id.parse().ok()));
    for gdpr in [&[][..], &[false], &[true]] {
        let once =
            Signals { gdpr, tcf: &[tcf], us_privacy: &[us_privacy], gpp: &[gpp], gpp_sections };
        let permits = |signals| objection(&signals, VENDOR).is_none();
        let twice = Signals { tcf: &[tcf, tcf], gpp: &[gpp, " ", gpp], ..once };
        assert_eq!(objection(&twice, VENDOR), objection(&once, VENDOR));
        assert_eq!(permits_precise_location(&twice), permits_precise_location(&once));

        let permitted = permits(once);
        assert!(permitted || objection(&once, None).is_some(), "having no vendor id has helped");
        assert!(gdpr != [true] || objection(&once, None).is_some(), "consent for no vendor");
        assert!(permitted || !permits(Signals { gdpr: &[true], ..once }), "the GDPR has helped");
        let (opted_out, unreadable) = ([us_privacy, "1YYN"], [gpp, "?"]);
        assert!(!permits(Signals { us_privacy: &opted_out, ..once }), "an opt-out is outvoted");
        assert!(!permits(Signals { gpp: &unreadable, ..once }), "a bad string is outvoted");

        // "DBABMA" is the header of a GPP string whose one section is TCF EU's.
        let wrapped = [&*format!("DBABMA~{}", tcf.trim())];
        let alone = Signals { gdpr: &[true], ..Signals::default() };
        if objection(&Signals { gpp: &wrapped, ..alone }, VENDOR).is_none() {
            assert_eq!(objection(&Signals { tcf: &[tcf], ..alone }, VENDOR), None);
        }
    }
});
