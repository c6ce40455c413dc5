//! Stores what a stream's windows hold. The operators' state follows from that.

use std::sync::Arc;

use super::arrivals::Arrival;
use super::grouped::GroupedWindow;
use super::input::{InputState, WindowState};
use super::{Route, Stream};
use crate::codec::{Reader, Writer};
use crate::plan::Task;
use crate::row::Changes;

/// Says by a user's hash whether their rows are to be left out.
pub type Erased<'e> = Option<&'e dyn Fn(u64) -> bool>;

pub(super) fn keeps(erased: Erased, user: u64) -> bool {
    erased.is_none_or(|is_erased| !is_erased(user))
}

impl Stream {
    pub fn write_input(&self, input: usize, out: &mut Writer) {
        match &self.sources[input].held {
            WindowState::Rows(panes) => panes.write(out),
            WindowState::Groups(panes) => panes.write(out),
            WindowState::Grouped(window) => window.write(out),
            WindowState::Rolling(window) => window.write(out),
            WindowState::Sessions(sessions) => sessions.write(out),
            WindowState::Lookback(window) => window.write(out),
            WindowState::Stored(_) => {}
        }
        let waiting = self.waiting.values().flatten().filter(|(own, _)| *own == input);
        out.list(Vec::from_iter(waiting), |out, (_, arrival)| arrival.write(out));
    }

    /// The stream must be new.
    pub fn read_input(
        &mut self,
        route: &Route,
        task: &Task,
        (now, erased): (i64, Erased),
        from: &mut Reader,
    ) -> Option<()> {
        self.is_cold = true;
        match &mut self.sources[route.index].held {
            WindowState::Rows(panes) => panes.read(from, erased)?,
            WindowState::Groups(panes) => panes.read(route.group?.0, from, erased)?,
            WindowState::Grouped(window) => {
                *window = GroupedWindow::read(route.shape()?.0, from, now, erased)?;
            }
            WindowState::Rolling(window) => window.read(from, erased)?,
            WindowState::Sessions(sessions) => sessions.read(from, erased)?,
            WindowState::Lookback(window) => window.read(from, erased)?,
            WindowState::Stored(_) => {}
        }
        let waiting: Vec<_> = from.list(Arrival::read)?;
        let waiting = waiting.into_iter().filter(|it| keeps(erased, it.position.user));
        waiting.for_each(|arrival| self.hold_until_its_time(task, route.index, arrival));
        Some(())
    }

    /// Whether no window holds an event, or waits for one's time.
    pub fn is_empty(&self) -> bool {
        let is_empty = |source: &InputState| match &source.held {
            WindowState::Grouped(window) => window.is_empty(),
            WindowState::Rolling(window) => window.is_empty(),
            WindowState::Sessions(sessions) => sessions.next_due().is_none(),
            _ => false,
        };
        self.waiting.is_empty() && self.sources.iter().all(is_empty)
    }

    /// Operators that start anew get all that the windows hold, whatever has changed meanwhile.
    pub(super) fn warm(&mut self) {
        for InputState { held, changes } in &mut self.sources {
            let added = match held {
                WindowState::Rows(panes) if !panes.is_listed => {
                    panes.entered.values().flatten().cloned().collect()
                }
                WindowState::Groups(panes) => {
                    panes.show_all();
                    continue;
                }
                WindowState::Rolling(window) => window.rows().cloned().collect(),
                WindowState::Sessions(sessions) => sessions.rows().cloned().collect(),
                WindowState::Lookback(window) => window.rows().cloned().collect(),
                WindowState::Stored(records) => {
                    let row = |(at, it)| crate::row::Row::of_stored(at, it);
                    Arc::clone(records).iter().cloned().enumerate().map(row).collect()
                }
                WindowState::Rows(_) | WindowState::Grouped(_) => continue,
            };
            *changes = Changes { removed: Vec::new(), added };
        }
    }
}
