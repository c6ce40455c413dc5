//! Latency over time, as an SVG picture with a logarithmic axis.

use std::time::Duration;

use crate::stats::Histogram;

const BUCKETS: usize = 100;
const LEFT: f64 = 70.0;
const TOP: f64 = 60.0;
const WIDTH: f64 = 760.0;
const HEIGHT: f64 = 280.0;
/// The bottom of the axis, as a power of ten of milliseconds.
const LOWEST: i32 = -2;
const LINES: [(&str, f64, &str); 3] =
    [("p50", 0.5, "#0072b2"), ("p99", 0.99, "#009e73"), ("max", 1.0, "#d55e00")];

/// A named stretch of the run, in seconds from its start.
pub struct Phase {
    pub name: &'static str,
    pub from: f64,
    pub to: f64,
}

/// Draws `latencies`, each of which is paired with the second at which its request was due.
pub fn svg(title: &str, latencies: &[(f64, Duration)], phases: &[Phase]) -> String {
    let seconds = latencies.iter().map(|latency| latency.0).fold(0.001, f64::max);
    let longest = latencies.iter().map(|latency| latency.1).max().unwrap_or_default();
    let highest = ((longest.as_secs_f64() * 1e3).log10().ceil() as i32).max(1);
    let x = |at: f64| LEFT + WIDTH * (at / seconds).clamp(0.0, 1.0);
    let y = |ms: f64| {
        let share = (ms.log10() - f64::from(LOWEST)) / f64::from(highest - LOWEST);
        TOP + HEIGHT * (1.0 - share.clamp(0.0, 1.0))
    };
    let text = |x: f64, y: f64, anchor: &str, colour: &str, words: &str| {
        format!(
            r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}" fill="{colour}">{words}</text>"#
        )
    };
    let mut parts = vec![
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 860 380" font-family="sans-serif" font-size="13">"#.to_owned(),
        r#"<rect width="860" height="380" fill="white"/>"#.to_owned(),
        text(LEFT, 24.0, "start", "black", title),
    ];
    for (Phase { name, from, to }, shade) in phases.iter().zip(["#eee", "#e2e8f0"].iter().cycle()) {
        let (left, width) = (x(*from), x(*to) - x(*from));
        parts.push(format!(
            r#"<rect x="{left:.1}" y="{TOP}" width="{width:.1}" height="{HEIGHT}" fill="{shade}"/>"#
        ));
        parts.push(text(left + width / 2.0, TOP - 6.0, "middle", "black", name));
    }
    for ms in (LOWEST..=highest).map(|power| 10f64.powi(power)) {
        parts.push(format!(r##"<path d="M{LEFT} {:.1}h{WIDTH}" stroke="#bbb"/>"##, y(ms)));
        parts.push(text(LEFT - 6.0, y(ms) + 4.0, "end", "black", &format!("{ms} ms")));
    }
    for at in (0..=5).map(|fifth| seconds * f64::from(fifth) / 5.0) {
        parts.push(text(x(at), TOP + HEIGHT + 22.0, "middle", "black", &format!("{at:.1} s")));
    }
    let mut buckets: Vec<Option<Histogram>> = (0..BUCKETS).map(|_| None).collect();
    for &(at, latency) in latencies {
        let index = ((at / seconds * BUCKETS as f64) as usize).min(BUCKETS - 1);
        buckets[index].get_or_insert_default().record(latency, 1);
    }
    for (place, (name, quantile, colour)) in LINES.into_iter().enumerate() {
        let point = |(index, bucket): (usize, &Option<Histogram>)| {
            let at = seconds * (index as f64 + 0.5) / BUCKETS as f64;
            Some(format!("{:.1},{:.1} ", x(at), y(bucket.as_ref()?.micros_at(quantile) / 1e3)))
        };
        let points: String = buckets.iter().enumerate().filter_map(point).collect();
        parts.push(format!(
            r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="1.5"/>"#
        ));
        parts.push(text(LEFT + WIDTH - 90.0 + 45.0 * place as f64, 24.0, "end", colour, name));
    }
    parts.join("\n") + "\n</svg>\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_are_drawn_at_their_time_and_height() {
        let latencies = [(0.0, Duration::from_micros(10)), (2.0, Duration::from_millis(100))];
        let picture = svg("Bids", &latencies, &[Phase { name: "flush", from: 1.0, to: 2.0 }]);
        assert!(picture.contains(r#"points="73.8,340.0 826.2,60.0 ""#), "{picture}");
        assert!(picture.contains(r#"<rect x="450.0" y="60" width="380.0""#), "{picture}");
    }
}
