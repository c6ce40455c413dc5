//! The way from a process to the backend or a node, on which calls are delayed, lost and delivered late.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use roost_backend::{BackendError, Result};
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};

use crate::process::Process;
use crate::world::{World, ms};

const CALL_TIMEOUT: Duration = ms(400);
/// This is over two leases. Roost assumes that no call outlives the tombstone horizon.
pub const MAX_LATE_MS: u64 = 1400;

#[derive(Clone, Copy, Debug, Default)]
pub struct Conditions {
    pub max_delay_ms: u64,
    /// The share of calls that go wrong, in thousandths.
    pub fault_rate: u64,
}

#[derive(Default)]
pub struct Network {
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    conditions: Conditions,
    down_until: Duration,
    last_landing: Duration,
    breakpoints: BTreeMap<(String, &'static str), Arc<Breakpoint>>,
    /// By call, and then by process.
    calls: BTreeMap<&'static str, BTreeMap<String, u64>>,
}

/// Holds one call on its way to the backend, for a test that needs an exact order.
#[derive(Default)]
pub struct Breakpoint {
    caught: Notify,
    released: Notify,
}

impl Breakpoint {
    pub async fn caught(&self) {
        timeout(ms(15_000), self.caught.notified()).await.expect("the call was never made");
    }

    /// Returns once the call has taken effect.
    pub async fn release(&self) {
        self.released.notify_one();
        self.caught().await;
    }
}

impl Network {
    pub fn set_conditions(&self, conditions: Conditions) {
        self.state.lock().conditions = conditions;
    }

    pub fn fail_until(&self, age: Duration) {
        self.state.lock().down_until = age;
    }

    /// The age of the world by which every call made so far has landed.
    pub fn last_landing(&self) -> Duration {
        self.state.lock().last_landing
    }

    /// Catches the next `call` of `process`.
    pub fn break_at(&self, process: &str, call: &'static str) -> Arc<Breakpoint> {
        self.state.lock().breakpoints.entry((process.into(), call)).or_default().clone()
    }

    pub fn calls(&self, call: &str) -> u64 {
        self.state.lock().calls.get(call).map_or(0, |by_process| by_process.values().sum())
    }

    pub fn calls_by(&self, process: &str, call: &str) -> u64 {
        self.state.lock().calls.get(call).and_then(|it| it.get(process)).copied().unwrap_or(0)
    }
}

struct AppendResult {
    /// `None` if the call never takes effect.
    lands_after: Option<Duration>,
    fails_after: Option<Duration>,
    reply_takes: Duration,
}

fn is_cut_from_backend(process: &Process) -> bool {
    let world = &process.world;
    process.is_cut_off() || world.age() < world.network.state.lock().down_until
}

fn outcome(process: &Process, is_blocked: bool) -> AppendResult {
    let world = &process.world;
    let Conditions { max_delay_ms, fault_rate } = world.network.state.lock().conditions;
    let delay = || world.draw_ms(0..=max_delay_ms);
    let usual =
        AppendResult { lands_after: Some(delay()), fails_after: None, reply_takes: delay() };
    let fails_after = world.pick(&[ms(1), ms(20), CALL_TIMEOUT]);
    let late =
        AppendResult { lands_after: Some(world.draw_ms(50..=MAX_LATE_MS)), fails_after, ..usual };
    let lost = AppendResult { lands_after: None, ..late };
    if is_blocked {
        return if world.one_in(4) { late } else { lost };
    }
    if world.draw(1..=1000) > fault_rate {
        return usual;
    }
    match world.draw(1..=5) {
        1 => lost,
        2 => late,
        3 => AppendResult { fails_after, ..usual },
        4 => AppendResult { lands_after: Some(world.draw_ms(20..=350)), ..usual },
        _ => AppendResult { reply_takes: world.draw_ms(20..=350), ..usual },
    }
}

/// Calls the backend.
pub async fn call<T: Send + 'static, F: Future<Output = Result<T>> + Send>(
    process: &Process,
    name: &'static str,
    effect: impl FnOnce(Arc<World>) -> F + Send + 'static,
) -> Result<T> {
    call_through(process, name, &|| is_cut_from_backend(process), effect).await
}

/// The effect runs apart from its caller, who may pause, die or give up meanwhile.
pub async fn call_through<T, F>(
    process: &Process,
    name: &'static str,
    is_blocked: &(dyn Fn() -> bool + Sync),
    effect: impl FnOnce(Arc<World>) -> F + Send + 'static,
) -> Result<T>
where
    T: Send + 'static,
    F: Future<Output = Result<T>> + Send,
{
    let AppendResult { lands_after, fails_after, reply_takes } = outcome(process, is_blocked());
    let world = process.world.clone();
    world.trace((&process.name, name));
    let breakpoint = {
        let mut state = world.network.state.lock();
        *state.calls.entry(name).or_default().entry(process.name.clone()).or_default() += 1;
        state.last_landing = state.last_landing.max(world.age() + lands_after.unwrap_or_default());
        state.breakpoints.remove(&(process.name.clone(), name))
    };
    let (reply, replied) = oneshot::channel();
    if let Some(lands_after) = lands_after {
        tokio::spawn(async move {
            sleep(lands_after).await;
            if let Some(breakpoint) = &breakpoint {
                breakpoint.caught.notify_one();
                breakpoint.released.notified().await;
            }
            let result = effect(world).await;
            breakpoint.inspect(|breakpoint| breakpoint.caught.notify_one());
            sleep(reply_takes).await;
            let _ = reply.send(result);
        });
    }
    let failure = || Err(BackendError::Unavailable("simulated".into()));
    if let Some(fails_after) = fails_after {
        sleep(fails_after).await;
        return failure();
    }
    match timeout(CALL_TIMEOUT, replied).await {
        Ok(Ok(result)) if !is_blocked() => result,
        _ => failure(),
    }
}
