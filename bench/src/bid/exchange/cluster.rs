//! `--exchange --start-cluster`: three nodes with campaigns made for the run, and one is killed.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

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
    let budget = |kind: &str, (_, percent): (&str, u32), share_of_run: f64, pacing: &str| {
        let offered = requests * share_of_run * f64::from(percent) / 100.0;
        let budget = (offered * SPENT_SHARE).max(2.0) * BUDGETED_PRICE / 1000.0;
        format!("{kind}_budget = {budget:.4}\npacing = \"{pacing}\"")
    };
    let price = format!("price = {BUDGETED_PRICE:.2}");
    let budgeted = |kind, country: (&str, u32), share_of_run, pacing| {
        vec![price.clone(), budget(kind, country, share_of_run, pacing), only_in(country.0)]
    };
    // An advertiser's two campaigns share a country.
    let half_of = |advertiser: &str, country: &str, comparison: &str| {
        let when = format!(
            "when = '{} and $.request.device.os {comparison} \"Android\"'",
            in_country(country)
        );
        vec![price.clone(), format!("advertiser = \"{advertiser}\""), when]
    };
    let [largest, first, second, third, fourth, fifth, sixth, seventh] = COUNTRIES;
    let advertisers = [
        ("capped", cap(4)),
        ("daily", budget("daily", fifth, 0.2, "asap") + &zone_near_midnight(options.duration)),
        ("lifetime", budget("lifetime", sixth, 0.6, "asap")),
    ];
    let computed = "price = '5 + length($.request.site.domain) / 7'\nmax_price = 7.4";
    let shares_cap = || "advertiser = \"capped\"".to_owned();
    let deals: Vec<_> = (0..DEALS).map(|number| format!("deal-{number}")).collect();
    let banners = [
        ("capped-2", vec![computed.into(), cap(2), shares_cap(), only_in(largest.0)]),
        ("capped-3", vec!["price = 5.0".into(), cap(3), shares_cap(), only_in(largest.0)]),
        ("spent-before", budgeted("daily", first, 0.1, "asap")),
        ("spent-around", budgeted("daily", second, 0.45, "asap")),
        ("spent-after", budgeted("daily", third, 0.7, "asap")),
        ("paced", budgeted("daily", fourth, 5.0, "even")),
        ("daily-1", half_of("daily", fifth.0, "==")),
        ("daily-2", half_of("daily", fifth.0, "!=")),
        ("lifetime-1", half_of("lifetime", sixth.0, "==")),
        ("lifetime-2", half_of("lifetime", sixth.0, "!=")),
        ("own-lifetime", budgeted("lifetime", seventh, 0.45, "asap")),
        ("deals", vec![format!("price = 1.8\nseat = \"seat-0\"\ndeals = {deals:?}")]),
    ];
    let mut text = advertisers
        .map(|(id, terms)| format!("[[advertiser]]\nid = \"{id}\"\n{terms}\n\n"))
        .concat();
    let mut creatives = SIZES.map(|(size, _)| Creative::Banner(size)).to_vec();
    text.extend(banners.map(|(id, terms)| campaign::toml(id, "shop.example", &terms, &creatives)));
    creatives.extend([Creative::Video { seconds: 15 }, Creative::Audio, Creative::Native]);
    // Some requests block the fallback campaign's domain or its category.
    let fallback = ["price = 2.0\ncategories = [\"IAB18-5\"]".into()];
    text += &campaign::toml("fallback", "brand0.example", &fallback, &creatives);
    if options.pixels { campaign::with_pixels(&text) } else { text }
}

/// The line for a time zone whose day ends at the whole minute that is nearest to the run's middle.
fn zone_near_midnight(duration: Duration) -> String {
    let middle = SystemTime::now() + duration / 2;
    let minutes = (middle.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() + 30) / 60;
    format!("\ntime_zone = \"-{:02}:{:02}\"", minutes / 60 % 24, minutes % 60)
}
