//! `--start-cluster`: the latency of bids among many campaigns, on a cluster of our own.

mod catalogue;

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::load;
use super::market::generator::Generator;
use super::options::Options;
use super::report::Report;
use super::requests::Body;
use crate::experiment::score_row;
use crate::lab::{Core, Durability, Lab, Roost, Topology};
use crate::launch::Admin;
use crate::report::{Samples, Scorecard, Section, Series, Target, latency_note};

const LONGEST_WARM_UP: Duration = Duration::from_secs(3);
const USERS_PER_IMPORT: usize = 1000;

/// Runs the measurement, which pins the calling thread to the client's core.
pub fn run(options: &Options) -> Result<Scorecard> {
    let Options { campaigns, users, rate, duration, seed, .. } = options;
    let load = format!(
        "{campaigns} campaigns, {users} users, {rate} requests a second for {duration:?}, seed {seed}"
    );
    score_row(section(), ("method", load), async |lab, section| {
        measure(lab, options, section).await
    })
}

fn section() -> Section {
    Section::new("campaigns", "bids through the router, among many campaigns", Target::under(10.0))
}

async fn measure(lab: &Lab, options: &Options, section: &mut Section) -> Result<()> {
    let campaigns = catalogue::campaigns(options.seed, options.campaigns);
    let campaigns = lab.write("campaigns", "toml", &campaigns)?;
    let topology = Topology {
        // Left to itself, the scheduler often stacks all three busy threads on one core.
        nodes_on: Core::Server,

        node_flags: vec!["--campaigns".into(), campaigns],
        env: options.variables(&[]),
        holds_flush: true,
        ..Topology::new(Durability::Queued).with_router(Core::Client)
    };
    let roost = Roost::start(lab, topology).await?;
    let Options { seed, users, tmax, .. } = *options;
    let generator = Generator { seed, users, user_prefix: "u".into(), tmax };
    import_profiles(&roost.admin, &generator, options.campaigns).await?;

    let (_awake, router) = (lab.keep_awake()?, roost.router()?.1);
    let send = async |numbers: Range<u64>| {
        let body_of = |number| Body::new(generator.request(numbers.start + number), options.gzip);
        let keep_going = |sent| numbers.start + sent < numbers.end;
        load::run(options, &router, &keep_going, &body_of, &mut |_, _| ()).await
    };
    let total = options.requests_in(options.duration);
    send(total..total + options.requests_in(options.duration.min(LONGEST_WARM_UP))).await?;
    let (report, times) = roost.cpu_during(send(0..total)).await?;
    judge(section, &report?, &times)
}

async fn import_profiles(admin: &str, generator: &Generator, campaigns: usize) -> Result<()> {
    let mut admin = Admin::new(admin);
    for first in (0..generator.users).step_by(USERS_PER_IMPORT) {
        let mut lines = String::new();
        for user in first..generator.users.min(first + USERS_PER_IMPORT) {
            for (name, value) in catalogue::profile(generator.seed, user, campaigns) {
                let key = format!("{{{}}}:f:{name}", generator.user(user));
                lines += &format!("{}\n", json!({"key": key, "value": value}));
            }
        }
        admin.post("/v1/keys", lines).await?;
    }
    Ok(())
}

fn judge(section: &mut Section, report: &Report, times: &[(&str, Duration)]) -> Result<()> {
    let Report { replies, latency_us, send_lag_us, validation, .. } = report;
    let requests = report.requests as f64;
    let shed = |reason| replies.shed.get(reason).copied().unwrap_or(0) as f64;
    let lost = (shed("deadline") + shed("overload")) / requests * 100.0;
    let findings = [
        ("p99, ms", latency_us.p99 / 1e3, section.target),
        ("lost to deadline or overload, %", lost, Target::under(0.1)),
        ("failed or unavailable", replies.failed() as f64 + shed("unavailable"), Target::ZERO),
        // A bidder that says no to everything would be fast.
        ("requests with a bid, %", replies.bids as f64 / requests * 100.0, Target::at_least(1.0)),
    ];
    let invalid = validation.as_ref().map(|it| ("violations", it.violations as f64, Target::ZERO));
    for (case, value, target) in findings.into_iter().chain(invalid) {
        section.judge(case, Samples::of([value]), target);
    }

    let each = times.iter().map(|&(role, time)| (role, time.as_secs_f64() * 1e6 / requests));
    let generator = report.client_cpu_us_per_request.map(|micros| ("generator", micros));
    for (role, micros) in each.chain(generator) {
        section.measured.push(Series::plain(format!("{role}, CPU us a request"), [micros]));
    }
    section.notes.extend([
        format!("{requests} requests: {}", serde_json::to_string(replies)?),
        latency_note("all requests", latency_us),
        latency_note("the generator's own lag, which is included", send_lag_us),
    ]);
    section.notes.extend(validation.iter().flat_map(|it| it.examples.clone()));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bid::Replies;
    use crate::bid::validate::Validation;
    use crate::stats::Latency;

    #[track_caller]
    fn check(plant: fn(&mut Report), expected: &[&str]) {
        let shed = [("deadline", 5), ("overload", 4)].into();
        let mut report = Report {
            requests: 10_000,
            replies: Replies { bids: 9991, shed, ..Replies::default() },
            latency_us: Latency { p99: 9900.0, ..Latency::default() },
            validation: Some(Validation::default()),
            ..Report::default()
        };
        plant(&mut report);
        let mut section = section();
        judge(&mut section, &report, &[]).unwrap();
        assert_eq!(section.missed(), expected);
    }

    #[test]
    fn each_verdict_catches_its_miss() {
        check(|_| (), &[]);
        check(|it| it.latency_us.p99 = 10_000.0, &["p99, ms"]);
        check(|it| it.replies.shed.extend([("overload", 5)]), &["lost to deadline or overload, %"]);
        check(|it| it.replies.shed.extend([("unavailable", 1)]), &["failed or unavailable"]);
        check(|it| it.replies.errors = 1, &["failed or unavailable"]);
        check(|it| it.replies.bids = 0, &["requests with a bid, %"]);
        check(|it| it.validation.as_mut().unwrap().check(b"{}", b""), &["violations"]);
    }
}
