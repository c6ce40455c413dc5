//! How many pushes may be out at once. Successes widen it; failures narrow it and pause it.

use std::time::Duration;

use tokio::time::Instant;

pub const MAX_WINDOW: usize = 128;
const FIRST_WINDOW: usize = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub type Outcome = Result<(), String>;

pub struct Window {
    size: usize,
    in_flight: usize,
    /// The last pause since a success, and its end.
    pause: Option<(Duration, Instant)>,
    last_outcome: Option<Outcome>,
}

impl Default for Window {
    fn default() -> Self {
        Self { size: FIRST_WINDOW, in_flight: 0, pause: None, last_outcome: None }
    }
}

impl Window {
    /// How many more may go, and until when none may.
    pub fn room(&self, now: Instant) -> (usize, Option<Instant>) {
        let paused_until = self.pause.map(|(_, end)| end).filter(|end| *end > now);
        (self.size.saturating_sub(self.in_flight), paused_until)
    }

    pub fn send(&mut self, messages: usize) {
        self.in_flight += messages;
    }

    pub fn answered(&mut self, outcome: Outcome, now: Instant) {
        self.in_flight -= 1;
        if outcome.is_ok() {
            (self.size, self.pause) = (MAX_WINDOW.min(self.size + 1), None);
        } else {
            self.size = (self.size / 2).max(1);
            // Requests that fail together count as one failure.
            if self.pause.is_none_or(|(_, end)| end <= now) {
                let pause = self.pause.map_or(FIRST_PAUSE, |(last, _)| LONGEST_PAUSE.min(last * 2));
                self.pause = Some((pause, now + pause));
            }
        }
        self.last_outcome = Some(outcome);
    }

    pub fn last_outcome(&self) -> Option<Outcome> {
        self.last_outcome.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_narrow_and_pause_the_window_until_a_success() {
        let (mut window, mut now) = (Window::default(), Instant::now());
        window.send(2000);
        (0..1000).for_each(|_| window.answered(Ok(()), now));
        assert_eq!((window.size, window.room(now)), (MAX_WINDOW, (0, None)));

        (0..1000).for_each(|_| window.answered(Err("503".into()), now));
        assert_eq!(window.room(now), (1, Some(now + FIRST_PAUSE)));
        let pauses = [(); 8].map(|()| {
            now = window.room(now).1.unwrap();
            window.send(1);
            window.answered(Err("503".into()), now);
            (window.room(now).1.unwrap() - now).as_millis()
        });
        assert_eq!(pauses, [200, 400, 800, 1600, 3200, 6400, 10_000, 10_000]);

        window.send(1);
        window.answered(Ok(()), now);
        assert_eq!(window.room(now), (2, None));
    }
}
