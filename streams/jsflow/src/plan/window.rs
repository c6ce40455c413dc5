//! The kinds of window, and when an event is in one.

use crate::diagnostic::{Problem, Span};
use crate::eval::Formula;
use crate::syntax::WindowSyntax;

/// The default delay covers a node's death, during which its users' events are held.
const DEFAULT_DELAY_MS: i64 = 2000;
/// A query's delay covers clocks that differ a little, and a source that is followed.
const QUERY_DELAY_MS: i64 = 250;
/// A session ends this long after its first event, however busy it is.
pub(crate) const MAX_SESSION_MS: i64 = 86_400_000;

#[derive(Debug)]
pub(crate) enum Window {
    Hopping(Hopping),
    /// A hopping window over the events' numbers from 0, instead of their times.
    Counting(Hopping),
    /// A window that fires at `every event`. With `last`, it keeps only so many of each key.
    Rolling {
        extent: Extent,
        last: Option<(usize, Option<Formula>)>,
    },
    /// With `every event` it holds the open sessions; without, each as it closes.
    Session {
        key: Formula,
        gap_ms: i64,
        is_every_event: bool,
    },
    /// A query's window, which reaches back from each event of a master and includes both ends.
    Lookback {
        range_ms: i64,
    },
}

/// How long an `every event` window holds an event.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    /// `None` is for ever.
    pub range_ms: Option<i64>,
    /// The events of each tile of this length leave together, with the last that it could hold.
    pub precision_ms: Option<i64>,
}

impl Extent {
    #[inline]
    pub fn leaves(self, time: i64) -> Option<i64> {
        let from = self.precision_ms.map_or(time, |tile| multiple_after(time, tile));
        self.range_ms.map(|range| from.saturating_add(range))
    }

    /// Whether no event leaves alone, so that aggregates are all that a group needs to keep.
    pub fn is_tiled(self) -> bool {
        self.range_ms.is_none() || self.precision_ms.is_some()
    }
}

/// Windows of `range` that end at each multiple of `interval`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hopping {
    pub range: i64,
    pub interval: i64,
}

impl Hopping {
    /// The end of the first window that holds an event of this time.
    pub fn enters(self, time: i64) -> i64 {
        multiple_after(time, self.interval)
    }

    /// The end of the first window that starts after it.
    pub fn leaves(self, time: i64) -> i64 {
        multiple_after(time.saturating_add(self.range), self.interval)
    }

    /// A pane is a stretch of time whose events enter and leave together.
    pub fn pane(self, time: i64) -> std::ops::Range<i64> {
        let end = self.enters(time).min(self.leaves(time) - self.range);
        self.enters(time).max(self.leaves(time) - self.range) - self.interval..end
    }

    /// The times in the last window that has ended by `now`.
    pub fn at(self, now: i64) -> std::ops::Range<i64> {
        let end = now.saturating_sub(now.rem_euclid(self.interval));
        end.saturating_sub(self.range)..end
    }
}

pub(crate) fn multiple_after(time: i64, interval: i64) -> i64 {
    time.saturating_add(interval - time.rem_euclid(interval))
}

impl Window {
    /// Checks a window's arguments, and returns the window and its delay.
    pub(super) fn plan(syntax: &WindowSyntax, span: &Span) -> Result<(Self, i64), Problem> {
        if let Some(range_ms) = syntax.lookback_ms {
            return Ok((Self::Lookback { range_ms }, syntax.delay_ms.unwrap_or(QUERY_DELAY_MS)));
        }
        let refuse = |message, hint| Err(Problem::new(span, message, hint));
        let &WindowSyntax {
            range_ms, interval_ms, range_events, step_events, is_every_event, ..
        } = syntax;
        if syntax.is_forever && !is_every_event {
            let hint = "write `range forever, every event`";
            return refuse("a window without an end needs `every event`", hint);
        }
        let is_rolling = is_every_event && (range_ms.is_some() || syntax.is_forever);
        if syntax.precision_ms.is_some() && (!is_rolling || syntax.last.is_some()) {
            let hint = "a window with an interval, a count or `last` has a fixed size already";
            return refuse("`precision` needs a range of time and `every event`, alone", hint);
        }
        if syntax.precision_ms.zip(range_ms).is_some_and(|(tile, range)| tile > range) {
            return refuse("this precision is longer than the range", "use a small part of it");
        }
        if interval_ms.is_some() && range_ms.is_none()
            || step_events.is_some() && range_events.is_none()
        {
            let hint = "use time for both, or events for both; a session fires when it closes";
            return refuse("this interval does not fit the window's range", hint);
        }
        if syntax.last.is_some() && !is_rolling {
            let hint = "write `range 1 day, every event, last 10 by $.user`";
            return refuse("`last` needs a range of time, and `every event`", hint);
        }
        let window = match (&syntax.session, range_ms, range_events.unwrap_or(1)) {
            (Some((_, gap_ms)), ..) if *gap_ms > MAX_SESSION_MS => {
                return refuse("a session lasts 24 hours at most", "use a shorter gap");
            }
            (Some((key, gap_ms)), ..) => Self::Session {
                key: Formula::checked(key.clone())?,
                gap_ms: *gap_ms,
                is_every_event,
            },
            _ if is_rolling => {
                let last = syntax.last.as_ref().map(|(count, key)| {
                    Ok((*count as usize, key.clone().map(Formula::checked).transpose()?))
                });
                let extent = Extent { range_ms, precision_ms: range_ms.and(syntax.precision_ms) };
                Self::Rolling { extent, last: last.transpose()? }
            }
            (_, Some(range), _) => {
                Self::Hopping(Hopping { range, interval: interval_ms.unwrap_or(range) })
            }
            (_, None, range) if is_every_event => {
                let extent = Extent { range_ms: None, precision_ms: None };
                Self::Rolling { extent, last: Some((range as usize, None)) }
            }
            (_, None, range) => Self::Counting(Hopping {
                range: range as i64,
                interval: step_events.unwrap_or(range) as i64,
            }),
        };
        let waits = !is_every_event && range_events.is_none();
        if syntax.delay_ms.is_some() && !waits {
            return refuse("this window takes each event as it arrives", "remove `delay`");
        }
        Ok((window, syntax.delay_ms.unwrap_or(if waits { DEFAULT_DELAY_MS } else { 0 })))
    }

    /// Returns the key of a session, or of `last`.
    pub fn key(&self) -> Option<&Formula> {
        match self {
            Self::Session { key, .. } | Self::Rolling { last: Some((_, Some(key))), .. } => {
                Some(key)
            }
            _ => None,
        }
    }

    /// Returns its extent if it can keep its rows by group, as no key limits their number.
    pub fn grouped(&self) -> Option<Extent> {
        if let Self::Rolling { extent, last: None } = self { Some(*extent) } else { None }
    }

    pub fn hopping(&self) -> Option<Hopping> {
        if let Self::Hopping(hopping) | Self::Counting(hopping) = self {
            Some(*hopping)
        } else {
            None
        }
    }

    pub fn is_every_event(&self) -> bool {
        matches!(
            self,
            Self::Rolling { .. }
                | Self::Lookback { .. }
                | Self::Session { is_every_event: true, .. }
        )
    }

    /// The longest that it holds an event; `None` if that depends on other events alone.
    pub fn reach_ms(&self) -> Option<i64> {
        match self {
            Self::Hopping(hopping) => Some(hopping.range),
            Self::Counting(_) => None,
            Self::Rolling { extent, .. } => {
                extent.range_ms.map(|range| range + extent.precision_ms.unwrap_or(0))
            }
            Self::Lookback { range_ms } => Some(*range_ms),
            Self::Session { .. } => Some(MAX_SESSION_MS),
        }
    }

    /// When a result that rests on an event of this time has surely been replaced.
    pub fn superseded_at(&self, time: i64) -> Option<i64> {
        match self {
            // One interval more, for the firing that renews the result to take its time.
            Self::Hopping(hopping) => Some(hopping.leaves(time) + hopping.interval),
            Self::Rolling { extent, .. } => extent.leaves(time),
            _ => self.reach_ms().map(|reach| time + reach),
        }
    }
}
