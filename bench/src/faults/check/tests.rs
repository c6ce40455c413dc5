use super::Operation::{Add, Publish, ReadCount, ReadEvents, Republish};
use super::*;

const GET: Operation = Operation::Get { key: 0 };
const DELETE: Operation = Operation::Delete { key: 0 };
const UNKNOWN: Outcome = Outcome::Unknown { reached: None };
const REFUSED: Outcome = Outcome::Refused;
const STRICT: Guarantee = Guarantee { recovered: false, may_lose: false };
const RECOVERED: Guarantee = Guarantee { recovered: true, may_lose: false };
const LOSSY: Guarantee = Guarantee { recovered: false, may_lose: true };

type History<'a> = &'a [(Operation, Outcome)];

fn put(value: u64) -> Operation {
    Operation::Put { key: 0, value }
}

/// Builds a successful outcome. The value 0 stands for an absent key.
fn saw(value: u64) -> Outcome {
    Outcome::Ok { seen: Some(value).filter(|&value| value > 0), node: "b".into() }
}

fn reached(node: &str) -> Outcome {
    Outcome::Unknown { reached: Some(node.into()) }
}

/// Judges the last step of a history, whose earlier steps must be clean.
fn judge(history: History<'_>, guarantee: Guarantee) -> Result<u64, Check> {
    let mut checker = Checker::default();
    let ((operation, outcome), earlier) = history.split_last().unwrap();
    for (operation, outcome) in earlier {
        assert_eq!(checker.judge(*operation, outcome, STRICT), Ok(0), "{history:?}");
    }
    checker.judge(*operation, outcome, guarantee).map_err(|violation| violation.check)
}

#[test]
fn unknown_writes_may_land_late_or_never() {
    let histories: [History<'_>; _] = [
        &[(Add, UNKNOWN), (Add, saw(1)), (Add, saw(3)), (Add, REFUSED), (ReadCount, saw(3))],
        &[(put(1), UNKNOWN), (put(2), saw(0)), (GET, saw(2)), (GET, saw(1))],
        &[(put(1), UNKNOWN), (DELETE, saw(0)), (GET, saw(1))],
        &[(DELETE, UNKNOWN), (put(2), saw(0)), (GET, saw(0))],
        &[(put(1), reached("b")), (put(2), saw(0)), (GET, saw(1))],
        &[(put(1), reached("a")), (put(2), saw(1)), (GET, saw(2))],
        &[(Publish { id: 1 }, UNKNOWN), (ReadEvents, saw(1)), (ReadEvents, saw(0))],
        &[(Publish { id: 1 }, UNKNOWN), (Publish { id: 1 }, REFUSED), (ReadEvents, saw(1))],
        &[(Publish { id: 1 }, saw(1)), (ReadEvents, saw(0)), (Republish { id: 1 }, saw(0))],
    ];
    for history in histories {
        assert_eq!(judge(history, RECOVERED), Ok(0), "{history:?}");
    }
}

#[test]
fn each_planted_fault_breaks_its_check() {
    use Check::*;
    let (event, again) = (Publish { id: 1 }, Republish { id: 1 });
    let cases: [(History<'_>, _, _); _] = [
        (&[(Add, saw(1)), (Add, saw(1))], STRICT, ReadYourWrites),
        (&[(put(1), saw(0)), (put(2), saw(1)), (GET, saw(1))], STRICT, ReadYourWrites),
        (&[(Add, saw(1)), (ReadCount, saw(0))], RECOVERED, NoLostWrite),
        (&[(put(1), saw(0)), (GET, saw(0))], RECOVERED, NoLostWrite),
        (&[(Add, UNKNOWN), (ReadCount, saw(1)), (ReadCount, saw(0))], STRICT, MonotonicReads),
        (&[(put(1), UNKNOWN), (GET, saw(1)), (GET, saw(0))], STRICT, MonotonicReads),
        (&[(Add, REFUSED), (Add, saw(2))], STRICT, NoAppliedRefusal),
        (&[(Add, REFUSED), (Add, saw(2))], LOSSY, NoAppliedRefusal),
        (&[(put(1), REFUSED), (GET, saw(1))], LOSSY, NoAppliedRefusal),
        (&[(put(1), saw(1))], STRICT, NoAppliedRefusal),
        (&[(put(1), saw(0)), (DELETE, saw(1)), (GET, saw(1))], STRICT, NoRevivedDelete),
        (&[(put(1), UNKNOWN), (DELETE, saw(1)), (GET, saw(1))], STRICT, NoRevivedDelete),
        (&[(put(1), reached("a")), (put(2), saw(0)), (GET, saw(1))], STRICT, NoStaleOverwrite),
        (&[(event, UNKNOWN), (event, saw(1)), (ReadEvents, saw(2))], STRICT, EventCountedOnce),
        (&[(event, REFUSED), (ReadEvents, saw(1))], STRICT, EventCountedOnce),
        (&[(event, saw(1)), (ReadEvents, saw(0))], RECOVERED, EventCountedOnce),
        (&[(event, saw(1)), (again, saw(1))], STRICT, EventCountedOnce),
    ];
    for (history, guarantee, check) in cases {
        assert_eq!(judge(history, guarantee), Err(check), "{history:?}");
    }
}

#[test]
fn allowed_losses_are_counted() {
    let cases: [(History<'_>, _); _] = [
        (&[(Add, saw(1)), (Add, saw(2)), (Add, saw(3)), (Add, saw(2))], 2),
        (&[(Add, UNKNOWN), (ReadCount, saw(1)), (ReadCount, saw(0))], 0),
        (&[(put(1), saw(0)), (DELETE, saw(1)), (put(3), saw(0)), (GET, saw(1))], 2),
        (&[(put(1), saw(0)), (DELETE, saw(1)), (put(3), saw(0)), (GET, saw(0))], 1),
        (&[(put(1), saw(0)), (put(2), saw(1)), (GET, saw(0))], 2),
    ];
    for (history, lost) in cases {
        assert_eq!(judge(history, LOSSY), Ok(lost), "{history:?}");
    }
}

#[test]
fn a_master_with_a_missing_stale_or_revived_key_is_caught() {
    let keys = |pairs: &[(&str, &str)]| -> master::Keys {
        pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
    };
    let nodes = keys(&[("{u}:a", "2")]);
    assert_eq!(master::compare(&nodes, &keys(&[("{u}:a", "2"), ("{u}:f:n", "1")]), "it"), Ok(()));
    for held in [&[][..], &[("{u}:a", "1")], &[("{u}:a", "2"), ("{u}:b", "1")]] {
        let violation = master::compare(&nodes, &keys(held), "it").unwrap_err();
        assert!(violation.detail.ends_with("; 0 more differ"), "{violation:?}");
    }
}

#[test]
fn a_write_to_another_users_key_may_land_late_but_must_not_be_lost() {
    let put = |value| Operation::PutOther { other: 1, value };
    let get = Operation::GetOther { other: 1 };
    let late = [(put(1), reached("a")), (put(2), saw(0)), (get, saw(1))];
    assert_eq!(judge(&late, STRICT), Ok(0));
    let lost = [(put(1), saw(0)), (put(2), saw(1)), (get, saw(1))];
    assert_eq!(judge(&lost, RECOVERED), Err(Check::NoLostWrite));
}
