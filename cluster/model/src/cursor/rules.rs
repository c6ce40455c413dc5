//! What a subscription asks of its deliveries: order, backoff and a limit on attempts.

use crate::directory::{Delivery, RetryPolicy, Subscription};

const PUSH_BACKOFF: RetryPolicy = RetryPolicy { minimum_ms: 100, maximum_ms: 60_000 };
/// Where a backoff whose minimum is 0 starts to grow.
const FIRST_BACKOFF_MS: u64 = 100;

#[derive(Clone, Copy, Debug, Default)]
pub struct Rules {
    pub is_ordered: bool,
    /// A key's messages go out singly, as they would otherwise race each other.
    pub is_one_per_key: bool,
    /// They go out singly once one has failed, as those behind it would pass it at each try.
    pub retries_alone: bool,
    pub is_exactly_once: bool,
    pub backoff: Option<RetryPolicy>,
    pub max_attempts: Option<u16>,
}

impl Rules {
    pub fn of(subscription: &Subscription) -> Self {
        let pulled = Self {
            is_ordered: subscription.is_ordered,
            is_one_per_key: false,
            retries_alone: false,
            is_exactly_once: subscription.is_exactly_once,
            backoff: subscription.backoff,
            max_attempts: subscription.dead_letters.as_ref().map(|policy| policy.max_attempts),
        };
        match subscription.delivery {
            Delivery::Pull => pulled,
            Delivery::Push(_) => Self {
                is_one_per_key: true,
                backoff: pulled.backoff.or(Some(PUSH_BACKOFF)),
                ..pulled
            },
            Delivery::Kafka(_) => Self {
                is_ordered: true,
                retries_alone: true,
                backoff: pulled.backoff.or(Some(PUSH_BACKOFF)),
                ..pulled
            },
            Delivery::Files(_) => Self::default(),
        }
    }

    pub(super) fn pause_ms(&self, failures: u16) -> u64 {
        let Some(RetryPolicy { minimum_ms, maximum_ms }) = self.backoff else { return 0 };
        match u32::from(failures) {
            0 | 1 => minimum_ms,
            failures => {
                let growth = 2u64.saturating_pow(failures - 1);
                minimum_ms.max(FIRST_BACKOFF_MS).saturating_mul(growth).min(maximum_ms)
            }
        }
    }
}
