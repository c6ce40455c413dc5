//! Promises that were rejected while nothing waited for them.

use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;

use rquickjs::runtime::RejectionTracker;
use rquickjs::{Coerced, Ctx, Value};

use crate::failure::{Cause, Fault};

const MAX_REASONS: usize = 64;

#[derive(Default)]
struct Unhandled {
    count: usize,
    /// The reason of each rejection, by a hash of the promise.
    reasons: Vec<(u64, String)>,
}

#[derive(Default)]
pub struct Rejections(Rc<RefCell<Unhandled>>);

impl Rejections {
    pub fn tracker(&self) -> RejectionTracker {
        let (unhandled, hasher) = (self.0.clone(), RandomState::new());
        Box::new(move |ctx, promise, reason, is_handled| {
            let id = hasher.hash_one(&promise);
            // This may run the worker's code, so nothing is borrowed yet.
            let reason = (!is_handled).then(|| describe(&ctx, &reason));
            let Unhandled { count, reasons } = &mut *unhandled.borrow_mut();
            if let Some(reason) = reason {
                *count += 1;
                reasons.extend((reasons.len() < MAX_REASONS).then_some((id, reason)));
            } else {
                *count = count.saturating_sub(1);
                reasons.retain(|(own, _)| *own != id);
            }
        })
    }

    /// Fails if a rejection is unhandled. Call it when all jobs have run, so no handler can still come.
    pub fn check(&self) -> Result<(), Fault> {
        let Unhandled { count, reasons } = self.0.take();
        if count == 0 {
            return Ok(());
        }
        let reason = reasons.first().map_or("", |(_, reason)| reason);
        Err(Fault::new(Cause::Threw, &format!("in a promise that nothing awaits: {reason}")))
    }
}

fn describe(ctx: &Ctx, reason: &Value) -> String {
    let Ok(Coerced::<String>(text)) = reason.get() else {
        ctx.catch();
        return String::new();
    };
    text.chars().take(500).collect()
}
