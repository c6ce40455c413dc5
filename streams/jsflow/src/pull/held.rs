//! What one window keeps for one user.

use std::collections::VecDeque;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::single::Single;
use super::tally::Tally;
use crate::row::Row;
use crate::value::{Text, Value};

pub(super) enum Held {
    /// The user has one aggregate, which is the feature.
    Single(Option<Single>),
    /// The rows are in the window's groups. Most users have one group, which is kept apart.
    Groups(Option<Box<(Value, Tally)>>, Option<Box<HashMap<Value, Tally>>>),
    /// The latest events of each spelling of the user.
    Last(SmallVec<[(Value, VecDeque<Event>); 1]>),
    /// The rows go straight to the feature, so only the winner of each entry matters.
    Winners(HashMap<Option<Text>, Row>),
}

pub(super) struct Event {
    pub time: i64,
    pub rows: SmallVec<[Row; 1]>,
}

impl Held {
    /// Brings what an answer reads into the processor's cache.
    #[inline]
    pub fn touch(&self) {
        match self {
            Self::Single(Some(single)) => single.touch(),
            Self::Last(spellings) => {
                let events = spellings.iter().flat_map(|(_, events)| events);
                std::hint::black_box(events.fold(0, |all, event| all ^ event.time));
            }
            _ => {}
        }
    }
}
