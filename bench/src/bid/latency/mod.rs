//! `--start-cluster`: the latency of bids among many campaigns, on a cluster of our own.

mod catalogue;
mod model;

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use super::load;
use super::market::generator::Generator;
use super::options::Options;
use super::report::Report;
use super::requests::Body;
use crate::experiment::score_row;
use crate::lab::{Core, CpuReading, Durability, Lab, Roost, Topology};
use crate::launch::Admin;
use crate::report::{Samples, Scorecard, Section, Series, Target, latency_note};

const LONGEST_WARM_UP: Duration = Duration::from_secs(3);
const USERS_PER_IMPORT: usize = 1000;

/// Runs the measurement, which pins the calling thread to the client's core.
pub fn run(options: &Options) -> Result<Scorecard> {
    let Options { campaigns, users, rate, duration, seed, .. } = options;
    let model = if options.model { ", priced by a model and logged" } else { "" };
    let shop = if options.shop.is_some() { ", priced by the shop" } else { "" };
    let load = format!(
        "{campaigns} campaigns, {users} users, {rate} requests a second for {duration:?}, seed {seed}{model}{shop}"
    );
    score_row(section(), ("method", load), async |lab, section| {
        measure(lab, options, section).await
    })
}

fn section() -> Section {
    Section::new("campaigns", "bids through the router, among many campaigns", Target::under(10.0))
}

async fn measure(lab: &Lab, options: &Options, section: &mut Section) -> Result<()> {
    let call = options.model.then(model::call);
    let campaigns = catalogue::campaigns(options.seed, options.campaigns, call.as_deref());
    let mut node_flags = vec!["--campaigns".into(), lab.write("campaigns", "toml", &campaigns)?];
    let mut variables =
        Vec::from_iter(options.model.then(|| ("ROOST_BIDDER_LOG_SAMPLE", "0.1".into())));
    let mut shop = None;
    if let Some(program) = &options.shop {
        node_flags.extend([
            "--app".into(),
            shop.insert(lab.shop_on(Core::Client, program, &[]).await?).address(),
        ]);
        variables.push(("ROOST_BIDDER_APP_PATH", "/price".into()));
    }
    let topology = Topology {
        // Left to itself, the scheduler often stacks all three busy threads on one core.
        nodes_on: Core::Server,
        node_flags,
        env: options.variables(&variables),
        holds_flush: true,
        ..Topology::new(Durability::Queued).with_router(Core::Client)
    };
    let roost = Roost::start(lab, topology).await?;
    let Options { seed, users, tmax, .. } = *options;
    let generator = Generator { seed, users, user_prefix: "u".into(), tmax };
    import_profiles(&roost.admin, &generator, options.campaigns).await?;
    let mut admin = Admin::new(&roost.admin);
    if options.model {
        admin.put("/v1/models/ctr", model::text(seed)).await?;
        admin.post("/v1/keys", model::keys(seed)).await?;
    }

    let (_awake, router) = (lab.keep_awake()?, roost.router()?.1);
    let send = async |numbers: Range<u64>| {
        let body_of = |number| Body::new(generator.request(numbers.start + number), options.gzip);
        let keep_going = |sent| numbers.start + sent < numbers.end;
        load::run(options, &router, &keep_going, &body_of, &mut |_, _| ()).await
    };
    let total = options.requests_in(options.duration);
    send(total..total + options.requests_in(options.duration.min(LONGEST_WARM_UP))).await?;
    let shop_cpu = shop.as_ref().map(|shop| CpuReading::of(shop.id())).transpose()?;
    let (report, mut times) = roost.cpu_during(send(0..total)).await?;
    times.extend(shop_cpu.map(|it| it.elapsed()).transpose()?.map(|time| ("shop", time)));
    judge(section, &report?, &times)?;
    judge_pricing(section, options.model, shop.is_some(), &admin.get("/v1/bids").await?);
    Ok(())
}

/// Else the run could be fast for leaving out what it is to measure.
fn judge_pricing(section: &mut Section, has_log: bool, has_app: bool, counts: &Value) {
    let count =
        |pointer| Samples::of([counts.pointer(pointer).and_then(Value::as_f64).unwrap_or(0.0)]);
    if has_log {
        section.judge("events in the auction log", count("/log/logged"), Target::at_least(1.0));
        section.judge("events that the log dropped", count("/log/dropped"), Target::ZERO);
    }
    if has_app {
        section.judge("requests that the app priced", count("/app/priced"), Target::at_least(1.0));
    }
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
    let lost = (shed("deadline") + shed("overload") + shed("app")) / requests * 100.0;
    let findings = [
        ("p99, ms", latency_us.p99 / 1e3, section.target),
        ("lost to deadline, overload or app, %", lost, Target::under(0.1)),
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
    fn a_log_or_an_app_that_did_not_do_its_part_is_caught() {
        let missed = |logged, dropped, priced| {
            let mut section = section();
            let counts =
                json!({"log": {"logged": logged, "dropped": dropped}, "app": {"priced": priced}});
            judge_pricing(&mut section, true, true, &counts);
            section.missed().len()
        };
        assert_eq!(
            [missed(9, 0, 9), missed(0, 0, 9), missed(9, 1, 9), missed(9, 0, 0)],
            [0, 1, 1, 1]
        );
    }

    #[test]
    fn each_verdict_catches_its_miss() {
        check(|_| (), &[]);
        check(|it| it.latency_us.p99 = 10_000.0, &["p99, ms"]);
        check(
            |it| it.replies.shed.extend([("overload", 5)]),
            &["lost to deadline, overload or app, %"],
        );
        check(|it| it.replies.shed.extend([("unavailable", 1)]), &["failed or unavailable"]);
        check(|it| it.replies.shed.extend([("app", 1)]), &["lost to deadline, overload or app, %"]);
        check(|it| it.replies.errors = 1, &["failed or unavailable"]);
        check(|it| it.replies.bids = 0, &["requests with a bid, %"]);
        check(|it| it.validation.as_mut().unwrap().check(b"{}", b""), &["violations"]);
    }
}
