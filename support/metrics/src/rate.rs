//! How much goes by in a second, with the past fading.

const HORIZON_MS: f64 = 10_000.0;
/// A younger meter counts as this old, so that one burst is not taken for the rule.
const LEAST_AGE_MS: u64 = 1000;
const SETTLED_MS: u64 = 5000;

#[derive(Clone, Copy, Default)]
pub struct Rate {
    amount: f64,
    noted_ms: u64,
    since_ms: Option<u64>,
}

impl Rate {
    pub fn note(&mut self, now_ms: u64, amount: usize) {
        if now_ms != self.noted_ms {
            (self.amount, self.noted_ms) =
                (self.amount * left_after(now_ms.saturating_sub(self.noted_ms)), now_ms);
        }
        self.amount += amount as f64;
        self.since_ms.get_or_insert(now_ms);
    }

    pub fn per_second(&self, now_ms: u64) -> f64 {
        let age_ms = now_ms.saturating_sub(self.since_ms.unwrap_or(0)).max(LEAST_AGE_MS);
        let amount = self.amount * left_after(now_ms.saturating_sub(self.noted_ms));
        amount * 1000.0 / (HORIZON_MS * (1.0 - left_after(age_ms)))
    }

    /// `None` unless it has been told of traffic, or of none, for a while and until lately.
    pub fn settled(&self, now_ms: u64) -> Option<f64> {
        let is_settled =
            self.since_ms? + SETTLED_MS <= now_ms && now_ms <= self.noted_ms + SETTLED_MS;
        is_settled.then(|| self.per_second(now_ms))
    }

    pub fn noted_ms(&self) -> u64 {
        self.noted_ms
    }
}

fn left_after(ms: u64) -> f64 {
    (-(ms as f64) / HORIZON_MS).exp()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_rate_shows_from_the_start_and_fades_after_the_end() {
        let mut rate = Rate::default();
        for now_ms in (50_000..=80_000).step_by(10) {
            rate.note(now_ms, 3);
            assert!(now_ms < 51_000 || (rate.per_second(now_ms) - 300.0).abs() < 4.0, "{now_ms}");
            assert_eq!(rate.settled(now_ms).is_some(), now_ms >= 55_000);
        }
        assert!(rate.per_second(140_000) < 1.0 && rate.settled(140_000).is_none());
    }
}
