//! One scrape, in Prometheus's text format. Most figures are read when they are asked for, so
//! there is no registry.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

/// Label values may come from outside, and could otherwise swamp the scraper.
const MAX_SERIES_PER_NAME: usize = 500;

pub type Labels<'a> = &'a [(&'static str, &'a str)];

#[derive(Default)]
pub struct Exposition {
    families: BTreeMap<&'static str, Family>,
    omitted: u64,
}

struct Family {
    text: String,
    series: usize,
}

impl Exposition {
    pub fn gauge(&mut self, name: &'static str, help: &str, labels: Labels, value: impl Display) {
        if let Some(text) = self.new_series(name, "gauge", help) {
            write_sample(text, name, labels, value);
        }
    }

    pub fn counter(&mut self, name: &'static str, help: &str, labels: Labels, value: impl Display) {
        if let Some(text) = self.new_series(name, "counter", help) {
            write_sample(text, name, labels, value);
        }
    }

    /// Each bucket has its upper bound and its own count. The last bound is infinite.
    pub(crate) fn histogram(
        &mut self,
        name: &'static str,
        help: &str,
        labels: Labels,
        buckets: impl Iterator<Item = (f64, u64)>,
        sum: f64,
    ) {
        let Some(text) = self.new_series(name, "histogram", help) else { return };
        let mut total = 0;
        for (bound, count) in buckets {
            total += count;
            let bound = if bound.is_finite() { bound.to_string() } else { "+Inf".into() };
            let labels = [labels, &[("le", &bound)]].concat();
            write_sample(text, &format!("{name}_bucket"), &labels, total);
        }
        write_sample(text, &format!("{name}_sum"), labels, sum);
        write_sample(text, &format!("{name}_count"), labels, total);
    }

    pub fn into_text(mut self) -> String {
        let help = "Series left out of this scrape, as their metric has too many.";
        self.gauge("roost_omitted_series", help, &[], self.omitted);
        self.families.into_values().map(|family| family.text).collect()
    }

    fn new_series(&mut self, name: &'static str, kind: &str, help: &str) -> Option<&mut String> {
        let family = self.families.entry(name).or_insert_with(|| Family {
            text: format!("# HELP {name} {help}\n# TYPE {name} {kind}\n"),
            series: 0,
        });
        family.series += 1;
        let has_room = family.series <= MAX_SERIES_PER_NAME;
        self.omitted += u64::from(!has_room);
        has_room.then_some(&mut family.text)
    }
}

fn write_sample(text: &mut String, name: &str, labels: Labels, value: impl Display) {
    let pair = |(label, value): &(&str, &str)| {
        let escaped = value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        format!("{label}=\"{escaped}\"")
    };
    let pairs = Vec::from_iter(labels.iter().map(pair)).join(",");
    let _ = match labels {
        [] => writeln!(text, "{name} {value}"),
        _ => writeln!(text, "{name}{{{pairs}}} {value}"),
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_stays_text_and_a_name_s_series_stay_together() {
        let mut metrics = Exposition::default();
        metrics.gauge("a", "A.", &[("topic", "x\"} 1\n\\")], 1);
        metrics.counter("b_total", "B.", &[], 2);
        metrics.gauge("a", "A.", &[("topic", "y")], 0.5);
        let expected =
            "# HELP a A.\n# TYPE a gauge\na{topic=\"x\\\"} 1\\n\\\\\"} 1\na{topic=\"y\"} 0.5\n#";
        assert!(metrics.into_text().starts_with(expected));
    }

    #[test]
    fn series_past_the_bound_are_counted_and_left_out() {
        let mut metrics = Exposition::default();
        for number in 0..MAX_SERIES_PER_NAME + 7 {
            metrics.gauge("a", "A.", &[("topic", &number.to_string())], 1);
        }
        let text = metrics.into_text();
        assert_eq!(text.matches("a{").count(), MAX_SERIES_PER_NAME);
        assert!(text.ends_with("roost_omitted_series 7\n"));
    }
}
