//! Checks a user's events against the feature that counts them.

use super::history::{Check, Guarantee, Judgement, Outcome, Violation};

#[derive(Default)]
pub struct Events {
    acknowledged: u64,
    pub last_acknowledged: Option<u64>,
    /// An event with an unknown outcome. Publish it again before any other.
    pub in_doubt: Option<u64>,
    /// The last read missed acknowledged events, as it may while a new owner catches up.
    pub is_behind: bool,
}

impl Events {
    pub(super) fn publish(&mut self, id: u64, outcome: &Outcome) -> Judgement {
        match outcome {
            Outcome::Ok { .. } => {
                self.acknowledged += 1;
                (self.last_acknowledged, self.in_doubt) = (Some(id), None);
            }
            Outcome::Unknown { .. } => self.in_doubt = Some(id),
            Outcome::Refused => {}
        }
        Ok(0)
    }

    pub(super) fn read(&mut self, outcome: &Outcome, guarantee: Guarantee) -> Judgement {
        let Outcome::Ok { seen, .. } = outcome else { return Ok(0) };
        let (seen, acknowledged) = (seen.unwrap_or(0), self.acknowledged);
        let in_doubt = u64::from(self.in_doubt.is_some());
        self.is_behind = seen < acknowledged;
        if seen > acknowledged + in_doubt || (self.is_behind && guarantee.recovered) {
            let detail = format!(
                "the feature counts {seen} events, of {acknowledged} acknowledged and {in_doubt} unknown"
            );
            return Err(Violation { check: Check::EventCountedOnce, detail });
        }
        Ok(0)
    }
}

pub fn republish(id: u64, outcome: &Outcome) -> Judgement {
    if let Outcome::Ok { seen: Some(1..), .. } = outcome {
        let detail = format!("event {id} was accepted a second time");
        return Err(Violation { check: Check::EventCountedOnce, detail });
    }
    Ok(0)
}
