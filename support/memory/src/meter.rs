//! Charges a thread's allocations to the work that it runs.
//!
//! A block counts where it is allocated and again where it is freed. So metered work must free only
//! what it has allocated, and call all else [`unmetered`].

use std::cell::{Cell, RefCell};

use crate::allocator::NET_BYTES;
use crate::{Charge, Stopped};

/// A thread books its bytes once they pass this, because the budget's counters are shared.
const UNBOOKED_BYTES: usize = 64 << 10;

thread_local! {
    static CURRENT: RefCell<Option<Charge>> = const { RefCell::new(None) };
}

/// Adds to `charge` what `work` leaves allocated.
#[inline]
pub fn metered<R>(charge: Option<Charge>, work: impl FnOnce() -> R) -> R {
    if charge.is_none() {
        return work();
    }
    let outer_charge = CURRENT.replace(charge);
    let outer_bytes = NET_BYTES.replace(0);
    let result = work();
    let bytes = NET_BYTES.replace(outer_bytes);
    CURRENT.replace(outer_charge).inspect(|charge| charge.add(bytes));
    result
}

/// Returns the calling thread's charge, for other threads that share its work.
pub fn current_charge() -> Option<Charge> {
    CURRENT.with_borrow(Clone::clone)
}

/// Fails once the task whose work this is has been stopped, and from then on.
#[inline]
pub fn check() -> Result<(), Stopped> {
    CURRENT.with_borrow(|charge| {
        let Some(charge) = charge else { return Ok(()) };
        if NET_BYTES.get().unsigned_abs() > UNBOOKED_BYTES {
            charge.add(NET_BYTES.replace(0));
        }
        charge.check()
    })
}

#[inline]
pub fn must_stop() -> bool {
    check().is_err()
}

/// Holds the metered work's sum while other work runs.
pub struct Pause(Cell<isize>);

impl Pause {
    /// Runs a callback as part of the metered work.
    #[inline]
    pub fn resume<R>(&self, work: impl FnOnce() -> R) -> R {
        NET_BYTES.set(self.0.get());
        let result = work();
        self.0.set(NET_BYTES.get());
        result
    }
}

#[inline]
pub fn unmetered<R>(work: impl FnOnce(&Pause) -> R) -> R {
    let pause = Pause(NET_BYTES.get().into());
    let result = work(&pause);
    NET_BYTES.set(pause.0.get());
    result
}
