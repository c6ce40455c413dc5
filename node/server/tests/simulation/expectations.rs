//! What a key may hold, given what its client was told.
//!
//! A write whose outcome is unknown may take effect once, at any later time. A refused one is
//! never entered, so it shows as a value that nobody wrote.

use std::collections::BTreeMap;

use crate::world::MAX_SKEW_MS;

pub type Verdict = Result<(), String>;

fn require(holds: bool, violation: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(violation()) }
}

#[derive(Default)]
pub struct Count {
    confirmed: u64,
    in_doubt: u64,
}

impl Count {
    pub fn doubt(&mut self) {
        self.in_doubt += 1;
    }

    pub fn incremented_to(&mut self, count: u64) -> Verdict {
        self.confirmed += 1;
        self.saw(count)
    }

    pub fn saw(&mut self, count: u64) -> Verdict {
        let (least, most) = (self.confirmed, self.confirmed + self.in_doubt);
        require(count >= least, || format!("a write was lost: {count} is under {least}"))?;
        require(count <= most, || format!("a refusal was applied: {count} is over {most}"))?;
        (self.confirmed, self.in_doubt) = (count, most - count);
        Ok(())
    }
}

/// A set, or with no value a delete.
#[derive(Clone, Debug, Default)]
pub struct Write {
    pub value: Option<String>,
    pub expires_at: u64,
}

/// When a request was sent and answered, in true time.
#[derive(Clone, Copy, Debug)]
pub struct During {
    pub from_ms: u64,
    pub to_ms: u64,
}

impl Write {
    fn explains(&self, seen: Option<&str>, during: During) -> bool {
        let expiry = if self.expires_at == 0 { u64::MAX } else { self.expires_at };
        match seen {
            Some(_) => self.value.as_deref() == seen && during.from_ms - MAX_SKEW_MS < expiry,
            None => self.value.is_none() || during.to_ms + MAX_SKEW_MS >= expiry,
        }
    }
}

/// A user key with one client.
#[derive(Default)]
pub struct Register {
    current: Write,
    in_doubt: Vec<Write>,
}

impl Register {
    pub fn doubt(&mut self, write: Write) {
        self.in_doubt.push(write);
    }

    pub fn wrote(&mut self, write: Write) {
        self.current = write;
    }

    pub fn saw(&mut self, seen: Option<&str>, during: During) -> Verdict {
        if self.current.explains(seen, during) {
            return Ok(());
        }
        let Some(index) = self.in_doubt.iter().position(|write| write.explains(seen, during))
        else {
            return Err(format!("read {seen:?}, but the last write was {:?}", self.current));
        };
        // A miss does not say which write caused it, so all stay in doubt.
        self.current = match seen {
            Some(_) => self.in_doubt.remove(index),
            None => Write::default(),
        };
        Ok(())
    }
}

/// A replicated key, which ends with its newest write as far as clocks can tell.
#[derive(Default)]
pub struct ReplicatedKey {
    confirmed: Vec<(Write, During)>,
    in_doubt: Vec<Write>,
}

impl ReplicatedKey {
    pub fn doubt(&mut self, write: Write) {
        self.in_doubt.push(write);
    }

    pub fn wrote(&mut self, write: Write, during: During) {
        self.confirmed.push((write, during));
    }

    pub fn ended_as(&self, seen: Option<&str>, during: During) -> Verdict {
        let Some(newest) = self.confirmed.iter().map(|(_, at)| at.from_ms).max() else {
            let is_explained = self.in_doubt.iter().any(|write| write.explains(seen, during));
            return require(seen.is_none() || is_explained, || format!("nobody wrote {seen:?}"));
        };
        let recent = self.confirmed.iter().filter(|(_, at)| at.to_ms + 2 * MAX_SKEW_MS >= newest);
        let mut candidates = recent.map(|(write, _)| write).chain(&self.in_doubt);
        require(candidates.any(|write| write.explains(seen, during)), || {
            format!("it ends as {seen:?}, which a later write replaced")
        })
    }
}

/// A user's events: for each id that may be in the topic, whether it is known to be.
#[derive(Default)]
pub struct Events(BTreeMap<u64, bool>);

impl Events {
    pub fn doubt(&mut self, id: u64) {
        self.0.entry(id).or_insert(false);
    }

    pub fn in_doubt(&self) -> Vec<u64> {
        self.0.iter().filter(|(_, is_confirmed)| !**is_confirmed).map(|(id, _)| *id).collect()
    }

    pub fn published(&mut self, id: u64, was_new: bool) -> Verdict {
        match (self.0.insert(id, true), was_new) {
            (Some(true), true) => Err(format!("event {id} was taken twice")),
            (None, false) => Err(format!("a refusal was applied: event {id} was there already")),
            _ => Ok(()),
        }
    }

    /// A feature may lag while its slot's windows are rebuilt.
    pub fn saw(&self, count: u64) -> Verdict {
        require(count <= self.0.len() as u64, || format!("{count} of {} events", self.0.len()))
    }

    pub fn ended_as(&self, count: u64) -> Verdict {
        require(count == self.0.len() as u64, || format!("{count} of {} events", self.0.len()))
    }
}

mod tests {
    use super::*;

    fn set(value: &str, expires_at: u64) -> Write {
        Write { value: Some(value.into()), expires_at }
    }

    fn at(time_ms: u64) -> During {
        During { from_ms: time_ms, to_ms: time_ms }
    }

    #[test]
    fn a_count_may_neither_fall_nor_pass_the_writes_in_doubt() {
        let mut count = Count::default();
        count.doubt();
        assert!(count.saw(2).is_err());
        assert_eq!(count.incremented_to(2), Ok(()));
        assert!(count.saw(1).is_err() && count.saw(3).is_err());
    }

    #[test]
    fn a_register_notices_lost_revived_and_overdue_values() {
        let mut register = Register::default();
        register.wrote(set("a", 5000));
        assert!(register.saw(None, at(1000)).is_err());
        assert!(register.saw(Some("a"), at(6000)).is_err());
        register.doubt(set("b", 0));
        assert_eq!(register.saw(Some("b"), at(1000)), Ok(()));
        assert!(register.saw(Some("a"), at(1000)).is_err());
        register.wrote(Write::default());
        assert!(register.saw(Some("b"), at(1000)).is_err());
    }

    #[test]
    fn a_replicated_key_may_not_end_with_a_replaced_value() {
        let mut key = ReplicatedKey::default();
        assert!(key.ended_as(Some("a"), at(9000)).is_err());
        key.wrote(set("a", 0), at(1000));
        assert!(key.ended_as(None, at(9000)).is_err());
        key.wrote(Write::default(), at(2000));
        assert!(key.ended_as(Some("a"), at(9000)).is_err());
        assert_eq!(key.ended_as(None, at(9000)), Ok(()));
    }

    #[test]
    fn an_event_counts_exactly_once() {
        let mut events = Events::default();
        assert_eq!(events.published(1, true), Ok(()));
        assert!(events.saw(2).is_err() && events.ended_as(0).is_err());
        assert!(events.published(1, true).is_err() && events.published(2, false).is_err());
    }
}
