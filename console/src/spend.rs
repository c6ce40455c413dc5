//! What campaigns and advertisers have spent.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::{Date, date};
use jiff::tz::Offset;
use jiff::{Span, Timestamp, ToSpan};
use roost_bidder::book::BidderCall;
use roost_failure::Failure;
use roost_model::ledger::{Day, HourSpend, Hours, Period, Spend, Spender, Unpriced, day_of};
use serde_json::{Value, json};

use crate::{Answer, Console, Query, ok_json};

const EPOCH: Date = date(1970, 1, 1);
const NANOS: u64 = 1_000_000_000;

impl Console {
    pub(crate) async fn spend(&self, query: Query<'_>) -> Answer {
        let asked = query.get("day").map(|text| period_in(&text)).transpose()?;
        let is_by_hour = match query.get("by").as_deref() {
            None => false,
            Some("hour") if asked != Some(Period::Lifetime) => true,
            Some(_) => return Err(Failure::bad_request("`by` must be `hour`, and is for one day")),
        };
        let (ledger, today) = (self.backend.ledger(), day_of(self.clock.wall_ms()));
        let all = match asked {
            Some(period) => ledger.spend(period).await?,
            None => self.spend_today(today).await?,
        };
        let accounts = all.iter().filter(|_| is_by_hour).map(|it| it.account.clone());
        let mut hours = ledger.hours(&Vec::from_iter(accounts)).await?.into_iter();
        let (mut campaigns, mut advertisers) = (Vec::new(), Vec::new());
        for spend in &all {
            let mut view = view_of(spend);
            if asked != Some(Period::Lifetime) {
                view["day"] = date_of(spend.account.day).into();
            }
            if let Some(hours) = hours.next() {
                view["hours"] = view_of_hours(spend.account.day, hours);
            }
            match spend.account.spender {
                Spender::Campaign(_) => campaigns.push(view),
                Spender::Advertiser(_) => advertisers.push(view),
            }
        }
        let day = match asked.unwrap_or(Period::Day(today)) {
            Period::Day(day) => date_of(day),
            Period::Lifetime => "all".into(),
        };
        ok_json(json!({"day": day, "campaigns": campaigns, "advertisers": advertisers}))
    }

    /// Each spender's today is the date in its own time zone.
    async fn spend_today(&self, in_utc: Day) -> Result<Vec<Spend>, Failure> {
        let local: Option<Vec<(Spender, Day)>> = self.ask_first(&BidderCall::ListLocalDays).await?;
        let (local, mut all) = (BTreeMap::from_iter(local.unwrap_or_default()), Vec::new());
        for day in BTreeSet::from_iter(local.values().copied().chain([in_utc])) {
            let spend = self.backend.ledger().spend(Period::Day(day)).await?.into_iter();
            all.extend(
                spend.filter(|it| *local.get(&it.account.spender).unwrap_or(&in_utc) == day),
            );
        }
        all.sort_by(|one, other| one.account.spender.cmp(&other.account.spender));
        Ok(all)
    }
}

fn period_in(text: &str) -> Result<Period, Failure> {
    let day = || {
        let since: Span = text.parse::<Date>().ok()?.since(EPOCH).ok()?;
        since.get_days().try_into().ok().map(Period::Day)
    };
    let period = if text == "all" { Some(Period::Lifetime) } else { day() };
    period.ok_or_else(|| Failure::bad_request("`day` must be a date such as 2026-01-31, or `all`"))
}

fn date_of(day: Day) -> String {
    EPOCH.saturating_add(i64::from(day).days()).to_string()
}

/// An amount is text too, as a reader's floating point would round it.
fn decimal(nanos: u64) -> String {
    format!("{}.{:09}", nanos / NANOS, nanos % NANOS)
}

fn view_of(spend: &Spend) -> Value {
    let unpriced =
        Unpriced::ALL.iter().zip(spend.unpriced).map(|(kind, count)| (kind.as_str(), count));
    let (kind, id) = match &spend.account.spender {
        Spender::Campaign(id) => ("campaign", id),
        Spender::Advertiser(id) => ("advertiser", id),
    };
    json!({
        kind: id,
        "currency": spend.account.currency,
        "spend": decimal(spend.nanos),
        "spend_nanos": spend.nanos,
        "impressions": spend.impressions,
        "unpriced": Value::from_iter(unpriced),
        "doubtful_nanos": spend.doubtful_nanos,
    })
}

fn view_of_hours(day: Day, Hours(mut hours): Hours) -> Value {
    hours.sort_by_key(|it| it.hour.start_ms(day));
    Value::from_iter(hours.into_iter().map(|HourSpend { hour, nanos, impressions }| {
        let offset = Offset::from_seconds(i32::from(hour.offset_minutes) * 60).unwrap_or(Offset::UTC);
        let start = Timestamp::from_millisecond(hour.start_ms(day)).unwrap_or_default();
        let start = start.display_with_offset(offset).to_string();
        json!({"start": start, "spend": decimal(nanos), "spend_nanos": nanos, "impressions": impressions})
    }))
}

#[cfg(test)]
mod tests {
    use roost_model::ledger::Hour;

    use super::*;

    #[test]
    fn the_hour_that_summer_time_repeats_is_listed_twice_and_in_order() {
        let hours = [(2, 60), (2, 120), (0, 345)].map(|(of_day, offset_minutes)| HourSpend {
            hour: Hour { of_day, offset_minutes },
            nanos: 1,
            impressions: 1,
        });
        let Ok(Period::Day(day)) = period_in("2026-10-25") else { panic!("it is a date") };
        let view = view_of_hours(day, Hours(hours.into()));
        let starts = ["00:00:00+05:45", "02:00:00+02:00", "02:00:00+01:00"]
            .map(|it| format!("2026-10-25T{it}"));
        assert_eq!([0, 1, 2].map(|at| view[at]["start"].as_str().unwrap()), starts.each_ref());
    }
}
