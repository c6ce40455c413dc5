//! `--exchange --start-cluster`: three nodes with campaigns made for the run, and one is killed.

use std::time::Duration;

use anyhow::Result;

use super::driver::run_exchange;
use super::report::Report;
use crate::bid::market::campaign::{self, Creative, IMPRESSIONS_TASK, cap, in_country};
use crate::bid::market::{COUNTRIES, DEALS, SIZES};
use crate::bid::options::Options;
use crate::experiment::{keep_logs_on_failure, temp_folder};
use crate::lab::{Core, Durability, Lab, Roost, Topology};
use crate::runtime::block_on;

const NODES: usize = 3;
/// What a failover and the retries after it may add to a notice's delay.
const RETRY_ALLOWANCE: Duration = Duration::from_secs(5);
const BUDGETED_PRICE: f64 = 4.0;
/// A banner campaign spends about this share of its price on each request from its country.
const SPENT_SHARE: f64 = 0.5;

pub fn run(options: &Options) -> Result<Report> {
    let folder = temp_folder("roost-exchange-")?;
    let outcome = block_on(async { run_on_own_cluster(&Lab::new(None, &folder)?, options).await });
    let (report, logs) = keep_logs_on_failure(folder, outcome)?;
    Ok(Report { logs, ..report })
}

async fn run_on_own_cluster(lab: &Lab, options: &Options) -> Result<Report> {
    let campaigns = lab.write("campaigns", "toml", &campaigns(options))?;
    let tasks = lab.write("tasks", "jsflow", IMPRESSIONS_TASK)?;
    // A bid with no notice holds its price this long, so a longer time would leave budgets unspent.
    let flight_time = format!("{}ms", (options.late + RETRY_ALLOWANCE).as_millis());
    let topology = Topology {
        nodes: NODES,
        nodes_on: Core::Any,
        node_flags: vec!["--campaigns".into(), campaigns, "--tasks".into(), tasks],
        env: options.variables(&[("ROOST_BIDDER_FLIGHT_TIME", flight_time)]),
        ..Topology::new(Durability::Queued).with_router(Core::Any)
    };
    let mut roost = Roost::start(lab, topology).await?;
    // No latency is judged here, and on one busy core the exchange would fall behind.
    lab.pin_to(Core::Any)?;
    let (router, admin) = (roost.router()?.1, roost.admin.clone());
    let kill = Box::new(|| roost.kill_node((options.seed % NODES as u64) as usize));
    let report = run_exchange(options, &router, &admin, Some(kill)).await?;
    // This also fails if a process other than the killed node has ended.
    roost.await_warm().await?;
    Ok(report)
}

/// Writes the campaigns. Each country has its own, so that none starves another.
fn campaigns(options: &Options) -> String {
    let requests = options.requests_in(options.duration) as f64;
    let only_in = |country: &str| format!("when = '{}'", in_country(country));
    let budgeted = |(country, percent): (&str, u32), share_of_run: f64, pacing: &str| {
        let offered = requests * share_of_run * f64::from(percent) / 100.0;
        let budget = (offered * SPENT_SHARE).max(2.0) * BUDGETED_PRICE / 1000.0;
        let money = format!("price = {BUDGETED_PRICE:.2}\ndaily_budget = {budget:.4}");
        vec![money, format!("pacing = \"{pacing}\""), only_in(country)]
    };
    let [largest, first, second, third, fourth, ..] = COUNTRIES;
    let computed = "price = '5 + length($.request.site.domain) / 7'\nmax_price = 7.4";
    let deals: Vec<_> = (0..DEALS).map(|number| format!("deal-{number}")).collect();
    let banners = [
        ("capped-2", vec![computed.into(), cap(2), only_in(largest.0)]),
        ("capped-3", vec!["price = 5.0".into(), cap(3), only_in(largest.0)]),
        ("spent-before", budgeted(first, 0.1, "asap")),
        ("spent-around", budgeted(second, 0.45, "asap")),
        ("spent-after", budgeted(third, 0.7, "asap")),
        ("paced", budgeted(fourth, 5.0, "even")),
        ("deals", vec![format!("price = 1.8\nseat = \"seat-0\"\ndeals = {deals:?}")]),
    ];
    let mut creatives = SIZES.map(|(size, _)| Creative::Banner(size)).to_vec();
    let text = banners.map(|(id, terms)| campaign::toml(id, "shop.example", &terms, &creatives));
    creatives.extend([Creative::Video { seconds: 15 }, Creative::Audio, Creative::Native]);
    // Some requests block the fallback campaign's domain or its category.
    let fallback = ["price = 2.0\ncategories = [\"IAB18-5\"]".into()];
    text.concat() + &campaign::toml("fallback", "brand0.example", &fallback, &creatives)
}
