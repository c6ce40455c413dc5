use roost_bench::consistency::{self, Tally};

use crate::mock::{Mock, reply, serve};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Planted {
    Nothing,
    LostWrite,
    DoubleCount,
    ChangedCookie,
    OtherUser,
    Refusal { applied: bool },
    Unknown { applied: bool },
    Break { applied: bool },
}

/// A counter that misbehaves once, at its `at`th request.
fn counter(planted: Planted, at: usize) -> Mock {
    let (mut counts, mut requests) = (Vec::<u64>::new(), 0);
    serve(move |request| {
        requests += 1;
        let fault = if requests == at { planted } else { Planted::Nothing };
        let cookie = request.headers().get("cookie").filter(|_| fault != Planted::ChangedCookie);
        let held =
            cookie.and_then(|value| value.to_str().ok()?.strip_prefix("roost_uid=")?.parse().ok());
        let user = held.unwrap_or(counts.len());
        counts.resize(counts.len().max(user + 1), 0);
        let count = counts[user] + u64::from(request.method() == "POST");
        counts[user] = match fault {
            Planted::LostWrite
            | Planted::Refusal { applied: false }
            | Planted::Unknown { applied: false }
            | Planted::Break { applied: false } => counts[user],
            Planted::DoubleCount => count + 1,
            _ => count,
        };
        let cookie = format!("roost_uid={user}; HttpOnly");
        let named = user + usize::from(fault == Planted::OtherUser);
        match fault {
            Planted::Refusal { .. } => reply(503, &[("x-roost-outcome", "refused")], "busy"),
            Planted::Unknown { .. } => reply(504, &[("x-roost-outcome", "unknown")], "late"),
            Planted::Break { .. } => None,
            _ => reply(
                200,
                &[("set-cookie", "theme=dark"), ("set-cookie", &cookie)],
                &format!(r#"{{"user":"{named}","count":{count},"node":"node-{}"}}"#, user % 2),
            ),
        }
    })
}

fn line(router: &Mock, arguments: &str) -> String {
    format!("consistency --router {} {arguments}", router.address)
}

fn run(router: &Mock, arguments: &str) -> anyhow::Result<Tally> {
    let command = crate::parse(&line(router, arguments))?;
    let roost_bench::Command::Consistency(options) = command else { unreachable!() };
    Ok(consistency::run(&options)?.tally)
}

const ONE_CLIENT: &str = "--clients 1 --requests 5";

#[test]
fn a_correct_counter_passes() {
    let router = counter(Planted::Nothing, 0);
    let tally = run(&router, "--clients 10 --requests 20").unwrap();
    assert_eq!((tally.requests, tally.ok, tally.differences), (210, 210, 0));
    assert_eq!(tally.nodes.into_values().collect::<Vec<_>>(), [105, 105]);
    assert!(crate::passes(&line(&router, ONE_CLIENT)));
}

#[test]
fn each_planted_fault_is_one_difference_even_on_the_last_write() {
    use Planted::*;
    for planted in [LostWrite, DoubleCount, ChangedCookie, OtherUser, Refusal { applied: true }] {
        for at in [3, 5] {
            let tally = run(&counter(planted, at), ONE_CLIENT).unwrap();
            assert_eq!(tally.differences, 1, "{planted:?} at {at}");
        }
        let arguments = format!("{ONE_CLIENT} --allow-failures");
        assert!(!crate::passes(&line(&counter(planted, 3), &arguments)), "{planted:?}");
    }
}

#[test]
fn honest_failures_are_no_difference_but_fail_the_run_unless_allowed() {
    use Planted::*;
    let either = [true, false].map(|applied| [Unknown { applied }, Break { applied }]);
    for planted in either.concat().into_iter().chain([Refusal { applied: false }]) {
        for at in [1, 3] {
            let arguments = format!("{ONE_CLIENT} --allow-failures");
            assert!(crate::passes(&line(&counter(planted, at), &arguments)), "{planted:?}");
            assert!(!crate::passes(&line(&counter(planted, at), ONE_CLIENT)), "{planted:?}");
        }
    }
}

#[test]
fn a_router_that_only_fails_never_passes() {
    let router = serve(|_| reply(503, &[("x-roost-outcome", "refused")], ""));
    assert!(!crate::passes(&line(&router, "--clients 1 --allow-failures --timeout 200ms")));
}

#[test]
fn routers_that_disagree_are_caught() {
    let (first, second) = (counter(Planted::Nothing, 0), counter(Planted::Nothing, 0));
    let tally = run(&first, &format!("{ONE_CLIENT} --router {}", second.address)).unwrap();
    assert!(tally.differences > 0);
}

#[test]
fn saved_counts_verify_only_where_they_survived() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (path, router) = (file.path().display(), counter(Planted::Nothing, 0));
    let verify = format!("--clients 2 --verify {path}");
    assert!(run(&router, &verify).unwrap_err().root_cause().to_string().contains("no users"));

    run(&router, &format!("--clients 5 --requests 3 --save {path}")).unwrap();
    let kept = run(&router, &verify).unwrap();
    assert_eq!((kept.ok, kept.differences), (5, 0));
    assert_eq!(run(&counter(Planted::Nothing, 0), &verify).unwrap().differences, 5);
}
