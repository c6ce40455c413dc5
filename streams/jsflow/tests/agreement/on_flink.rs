//! The random programs over files, on the local engine and on Flink.
//!
//! `FLINK_SEEDS=0..200` runs other seeds than the default.

use std::collections::BTreeMap;

use crate::case::Case;
use crate::flink::{Seen, compare_engines};
use crate::services::RustScript;

const SEEDS: std::ops::Range<u64> = 0..16;
/// Starting a job takes far longer than running these.
const PROGRAMS_PER_JOB: usize = 4;

/// Each program gets names of its own.
fn compare(seeds: &[u64]) -> Result<Seen, String> {
    let (mut text, mut inputs, mut stored) = (String::new(), BTreeMap::new(), BTreeMap::new());
    for seed in seeds {
        let case = Case::of_seed(*seed);
        let renamed = ["task ", "window(\"", "read(\"", "(\"out"];
        text += &renamed.iter().fold(case.program.to_string(), |text, start| {
            text.replace(start, &format!("{start}s{seed}_"))
        });
        for topic in case.program.inputs.iter().filter_map(|input| input.topic()) {
            let events = case.events.iter().filter(|event| event.topic == topic);
            let lines = String::from_iter(events.map(|it| format!("{}\n", it.json)));
            inputs.insert(format!("s{seed}_{topic}"), lines);
        }
        let lines = String::from_iter(case.file.iter().map(|it| format!("{it}\n")));
        stored.insert(format!("s{seed}_in.jsonl"), lines);
    }
    let files = [&inputs, &stored]
        .map(|all| Vec::from_iter(all.iter().map(|(name, text)| (name.as_str(), text.as_bytes()))));
    compare_engines(&text, [&files[0], &files[1]], &RustScript)
}

#[test]
fn flink_gives_the_local_engines_results_in_both_modes() {
    let seeds = Vec::from_iter(crate::seeds_in("FLINK_SEEDS").unwrap_or(SEEDS));
    let (mut records, mut values, mut failures) = (0, 0, Vec::new());
    for some in seeds.chunks(PROGRAMS_PER_JOB) {
        match compare(some) {
            Ok(seen) => {
                (records, values) = (records + seen.printed.len(), values + seen.values.len())
            }
            Err(cause) => failures.push(format!("seeds {some:?} {cause}")),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    assert!(records + values > 0);
    let count = seeds.len();
    eprintln!(
        "{count} programs agree on {records} records, and on the histories of {values} values"
    );
}

#[test]
fn each_kind_of_difference_is_caught() {
    let faults: [fn(&mut Seen); 4] = [
        |seen| seen.printed.push("a".into()),
        |seen| drop(seen.values.insert(Default::default(), Vec::new())),
        |seen| _ = seen.set_aside.insert("a".into()),
        |seen| drop(seen.written.insert("a".into(), "b".into())),
    ];
    for plant in faults {
        let mut seen = Seen::default();
        plant(&mut seen);
        assert!(seen.difference(&seen).is_none() && seen.difference(&Seen::default()).is_some());
    }
}
