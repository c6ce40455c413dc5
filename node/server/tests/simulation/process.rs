//! A simulated process: tasks that pause and die together, with a clock of their own.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;

use parking_lot::Mutex;
use roost_model::Clock;
use tokio::task::{AbortHandle, JoinHandle};
use tokio::time::{Sleep, sleep};

use crate::world::{MAX_SKEW_MS, World};

pub struct Process {
    pub name: String,
    pub world: Arc<World>,
    /// In thousandths. Any two rates are within the tenth that the lease allows.
    rate: u32,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    tasks: Vec<AbortHandle>,
    is_dead: bool,
    paused_until: Duration,
    cut_off_until: Duration,
    isolated_until: Duration,
    wall_offset_ms: i64,
}

impl Process {
    pub fn new(world: &Arc<World>, name: &str) -> Arc<Self> {
        let rate = world.pick(&[950, 1000, 1050]).unwrap();
        let process =
            Self { name: name.into(), world: world.clone(), rate, state: Mutex::default() };
        process.jump_wall_clock();
        Arc::new(process)
    }

    pub fn spawn<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        let process = self.clone();
        let task = tokio::spawn(async move {
            let (mut work, mut pause) = (pin!(work), None::<Pin<Box<Sleep>>>);
            poll_fn(|context| -> Poll<T> {
                loop {
                    if let Some(pause) = &mut pause {
                        ready!(pause.as_mut().poll(context));
                    }
                    pause = process.rest_of_pause().map(|rest| Box::pin(sleep(rest)));
                    if pause.is_none() {
                        return work.as_mut().poll(context);
                    }
                }
            })
            .await
        });
        let mut state = self.state.lock();
        state.tasks.retain(|task| !task.is_finished());
        state.tasks.push(task.abort_handle());
        if state.is_dead {
            task.abort();
        }
        task
    }

    /// Threads come back from a pause in any order.
    fn rest_of_pause(&self) -> Option<Duration> {
        let rest = self.state.lock().paused_until.saturating_sub(self.world.age());
        (!rest.is_zero()).then(|| rest + self.world.draw_ms(0..=60))
    }

    pub fn pause(&self, span: Duration) {
        let mut state = self.state.lock();
        state.paused_until = state.paused_until.max(self.world.age() + span);
    }

    pub fn crash(&self) {
        let mut state = self.state.lock();
        state.is_dead = true;
        state.tasks.drain(..).for_each(|task| task.abort());
    }

    pub fn is_dead(&self) -> bool {
        self.state.lock().is_dead
    }

    /// Cuts it off from the backend, for `span` from now. Clients and nodes still reach the process.
    pub fn cut_off(&self, span: Duration) {
        self.state.lock().cut_off_until = self.world.age() + span;
    }

    pub fn is_cut_off(&self) -> bool {
        self.world.age() < self.state.lock().cut_off_until
    }

    /// Cuts it off from the other nodes, for `span` from now.
    pub fn isolate(&self, span: Duration) {
        self.state.lock().isolated_until = self.world.age() + span;
    }

    pub fn is_isolated(&self) -> bool {
        self.world.age() < self.state.lock().isolated_until
    }

    pub fn jump_wall_clock(&self) {
        let offset = self.world.draw(0..=2 * MAX_SKEW_MS) as i64 - MAX_SKEW_MS as i64;
        self.state.lock().wall_offset_ms = offset;
    }
}

impl Clock for Process {
    fn wall_ms(&self) -> u64 {
        self.world.true_ms().saturating_add_signed(self.state.lock().wall_offset_ms)
    }

    fn elapsed(&self) -> Duration {
        self.world.age() * self.rate / 1000
    }
}
