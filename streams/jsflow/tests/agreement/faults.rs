//! Faults that each way of running must notice.

use fastrand::Rng;
use roost_jsflow::Mode;
use serde_json::json;

use crate::SEEDS;
use crate::case::Case;
use crate::node::parse;
use crate::outcome::{Checked, Outcome};
use crate::trial::{Trial, same_failures};

fn trials() -> impl Iterator<Item = Trial> {
    SEEDS.map(|seed| Trial::new(Case::of_seed(seed)).unwrap())
}

fn ways(trial: &Trial) -> [Checked; 5] {
    let random = &mut Rng::with_seed(1);
    [
        trial.straight(Mode::Stream, 1).map(drop),
        trial.straight(Mode::Batch, 2).map(drop),
        trial.with_switches(random).map(drop),
        trial.with_moves(random).map(drop),
        trial.spread(random),
    ]
}

#[test]
fn an_engine_that_gets_an_operator_wrong_is_noticed() {
    let mistakes = [
        ("sum(", "avg("),
        ("min(", "max("),
        ("first(", "last("),
        ("filter ", "filter not "),
        ("preserve $, ", ""),
        (" desc", " asc"),
        (" == t.", " != t."),
    ];
    for (right, wrong) in mistakes {
        let is_noticed = |trial: Trial| {
            let text = trial.case.program.to_string();
            let task = text.contains(right).then(|| parse(text.replace(right, wrong)));
            let Some(Ok(task)) = task else { return false };
            ways(&Trial { task, ..trial })[..4].iter().all(Result::is_err)
        };
        assert!(trials().any(is_noticed), "{wrong:?} in place of {right:?}");
    }
}

#[test]
fn a_difference_in_any_kind_of_result_is_noticed() {
    type Plant = fn(&mut Outcome);
    let plants: [(Plant, &str); 6] = [
        (|it| drop(it.sent.pop()), "rows"),
        (|it| it.sent.push(it.sent[0].clone()), "rows"),
        (|it| it.sent[0].window_end += 1, "rows"),
        (|it| drop(it.store.insert((9, "ann".into()), json!(1))), "features and keys"),
        (|it| drop(it.files.insert(9, vec![json!(1)])), "files"),
        (|it| it.late += 1, "late events"),
    ];
    let first_sending = |it: &Trial| it.expected.outcomes.iter().position(|it| !it.sent.is_empty());
    for (plant, cause) in plants {
        let mut trial =
            trials().find(|it| it.can_be_spread() && first_sending(it).is_some()).unwrap();
        assert_eq!(ways(&trial), [const { Ok(()) }; 5]);
        let step = first_sending(&trial).unwrap();
        plant(&mut trial.expected.outcomes[step]);
        for error in ways(&trial).map(Result::unwrap_err) {
            assert!(error.starts_with(&format!("step {step}: {cause}")), "{error}");
        }
    }
}

#[test]
fn a_record_that_only_one_mode_sets_aside_is_noticed() {
    let aside = |ids: &[&str]| Vec::from_iter(ids.iter().map(|id| (id.to_string(), String::new())));
    let expected = (2, aside(&["a", "b"]));
    assert_eq!(same_failures(&expected, &expected), Ok(()));
    for found in [(2, aside(&["a", "c"])), (3, aside(&["a", "b"])), (2, aside(&["a", "b", "b"]))] {
        assert!(same_failures(&found, &expected).is_err(), "{found:?}");
    }
}
