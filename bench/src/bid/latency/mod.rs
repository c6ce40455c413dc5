//! `--start-cluster`: the latency of bids among many campaigns, on a cluster of our own.

mod catalogue;

use std::ops::Range;
use std::time::Duration;

use clap::ValueEnum;
use serde::Serialize;
use serde_json::json;

use super::market::offer::Offers;
use super::requests::Body;
use super::{Options, Report, load};
use crate::compare::figures::{Bound, Outcome, Section, Series, Spread, TableRow, Target};
use crate::compare::lab::describe::version;
use crate::compare::lab::roost::{Roost, Shape};
use crate::compare::lab::{Core, Lab, find};
use crate::compare::table::tail;
use crate::compare::{self, Durability};
use crate::launch::admin::Admin;

const LONGEST_WARM_UP: Duration = Duration::from_secs(3);
const USERS_PER_IMPORT: usize = 1000;

#[derive(Clone, Copy, Debug, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Row {
    Campaigns,
}

impl TableRow for Row {
    fn measure(self) -> &'static str {
        "bids through the router, among many campaigns"
    }

    fn target(self) -> Target {
        Target::must(Bound::Under(10.0))
    }
}

/// Pins the calling thread to the client's core.
pub fn run(options: &Options) -> anyhow::Result<compare::Report<Row>> {
    compare::in_lab(options, None, async |lab| {
        let Options { campaigns, users, rate, duration, seed, .. } = options;
        let load = format!(
            "{campaigns} campaigns, {users} users, {rate} requests a second for {duration:?}, \
             seed {seed}"
        );
        let setup = lab.describe_with([
            ("roost", env!("CARGO_PKG_VERSION").into()),
            ("redis", version(find("redis-server"), "--version")),
            ("method", load),
        ]);
        let section = measure(lab).await.unwrap_or_else(|error| {
            Section::without_figures(Row::Campaigns, Outcome::Failed, format!("{error:#}"))
        });
        (setup, vec![section])
    })
}

async fn measure(lab: &Lab<'_, Options>) -> anyhow::Result<Section<Row>> {
    let (options, campaigns) = (lab.options, lab.path("campaigns", "toml"));
    std::fs::write(&campaigns, catalogue::campaigns(options.seed, options.campaigns))?;
    let shape = Shape {
        // Left to itself, the scheduler often stacks all three busy threads on one core.
        nodes_on: Core::Server,
        router_on: Some(Core::Client),
        node_flags: vec!["--campaigns".into(), campaigns],
        env: options.variables(&[]),
        holds_flush: true,
        ..Shape::new(Durability::Queued)
    };
    let roost = Roost::start(lab, shape).await?;
    let Options { seed, users, tmax, .. } = *options;
    let offers = Offers { seed, users, user_prefix: "u".into(), tmax };
    import_profiles(&roost.admin, &offers, options.campaigns).await?;

    let (_awake, router) = (lab.keep_awake()?, roost.router()?.1);
    let send = async |numbers: Range<u64>| {
        let body_of = |number| Body::new(offers.request(numbers.start + number), options.gzip);
        let goes_on = |sent| numbers.start + sent < numbers.end;
        load::run(options, &router, goes_on, body_of, |_, _| ()).await
    };
    let total = options.requests_in(options.duration);
    send(total..total + options.requests_in(options.duration.min(LONGEST_WARM_UP))).await?;
    let (report, times) = roost.cpu_during(send(0..total)).await?;
    judge(&report?, &times)
}

async fn import_profiles(admin: &str, offers: &Offers, campaigns: usize) -> anyhow::Result<()> {
    let mut admin = Admin::new(admin);
    for first in (0..offers.users).step_by(USERS_PER_IMPORT) {
        let mut lines = String::new();
        for user in first..offers.users.min(first + USERS_PER_IMPORT) {
            for (name, value) in catalogue::profile(offers.seed, user, campaigns) {
                let key = format!("{{{}}}:f:{name}", offers.user(user));
                lines += &format!("{}\n", json!({"key": key, "value": value}));
            }
        }
        admin.post("/v1/keys", lines).await?;
    }
    Ok(())
}

fn judge(report: &Report, times: &[(&str, Duration)]) -> anyhow::Result<Section<Row>> {
    let Report { replies, latency_us, send_lag_us, validation, .. } = report;
    let (requests, mut section) = (report.requests as f64, Section::new(Row::Campaigns));
    let shed = |reason| replies.shed.get(reason).copied().unwrap_or(0) as f64;
    let lost = (shed("deadline") + shed("overload")) / requests * 100.0;
    let none = Target::must(Bound::AtMost(0.0));
    let findings = [
        ("p99, ms", latency_us.p99 / 1e3, Row::Campaigns.target()),
        ("lost to deadline or overload, %", lost, Target::must(Bound::Under(0.1))),
        ("failed or unavailable", replies.failed() as f64 + shed("unavailable"), none),
        // A bidder that says no to everything would be fast.
        (
            "requests with a bid, %",
            replies.bids as f64 / requests * 100.0,
            Target::must(Bound::AtLeast(1.0)),
        ),
    ];
    let invalid = validation.as_ref().map(|it| ("violations", it.violations as f64, none));
    for (case, value, target) in findings.into_iter().chain(invalid) {
        section.judge(case, Spread::of([value]), target);
    }

    let each = times.iter().map(|&(role, time)| (role, time.as_secs_f64() * 1e6 / requests));
    let generator = report.client_cpu_us_per_request.map(|micros| ("generator", micros));
    for (role, micros) in each.chain(generator) {
        section.measured.push(Series::plain(format!("{role}, CPU us a request"), [micros]));
    }
    section.notes.extend([
        format!("{requests} requests: {}", serde_json::to_string(replies)?),
        tail("all requests", latency_us),
        tail("the generator's own lag, which is included", send_lag_us),
    ]);
    section.notes.extend(validation.iter().flat_map(|it| it.examples.clone()));
    Ok(section)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bid::Replies;
    use crate::bid::validate::Validation;
    use crate::report::{Latency, Waits};

    #[track_caller]
    fn check(plant: fn(&mut Report), expected: &[&str]) {
        let latency = || Latency { p99: 9900.0, ..Waits::default().summary() };
        let shed = [("deadline", 5), ("overload", 4)].into();
        let mut report = Report {
            slow_connections: None,
            seconds: None,
            requests: 10_000,
            requests_per_second: None,
            replies: Replies { bids: 9991, shed, ..Replies::default() },
            latency_us: latency(),
            send_lag_us: latency(),
            client_cpu_us_per_request: None,
            validation: Some(Validation::default()),
        };
        plant(&mut report);
        assert_eq!(judge(&report, &[]).unwrap().missed(), expected);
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
