//! A QuickJS runtime within its limits, and how its exceptions become faults.

use rquickjs::context::intrinsic;
use rquickjs::{Context, Ctx, Error, Function, Object, Persistent, Runtime, Value};

use super::rejections::Rejections;
use crate::failure::{Cause, Fault};

/// Past this, JavaScript throws a `RangeError`.
pub const STACK_BYTES: usize = 4 << 20;

/// The digits of 2^53, the first integer that shares its double with another.
const INEXACT_DIGITS: usize = 16;

/// All built-ins but `performance`, and `WeakRef`, which shows when garbage is collected.
type BuiltIns = (
    intrinsic::Date,
    intrinsic::Eval,
    intrinsic::RegExpCompiler,
    intrinsic::RegExp,
    intrinsic::Json,
    intrinsic::Proxy,
    intrinsic::MapSet,
    intrinsic::TypedArrays,
    intrinsic::Promise,
);

pub struct Realm {
    /// The helpers come first, because they must be dropped before their runtime.
    helpers: Persistent<Object<'static>>,
    context: Context,
}

impl Realm {
    /// `prepare` runs before the limit on memory applies.
    pub fn new(
        memory_bytes: usize,
        prepare: impl FnOnce(&Ctx) -> rquickjs::Result<()>,
    ) -> rquickjs::Result<Self> {
        let runtime = Runtime::new()?;
        runtime.set_max_stack_size(STACK_BYTES);
        let context = Context::custom::<BuiltIns>(&runtime)?;
        let helpers = context.with(|ctx| {
            prepare(&ctx)?;
            let helpers: Object = ctx.eval(include_str!("helpers.js"))?;
            Ok::<_, Error>(Persistent::save(&ctx, helpers))
        })?;
        // Zero would mean no limit.
        runtime.set_memory_limit(memory_bytes.max(1));
        Ok(Self { helpers, context })
    }

    pub fn enter<T>(&self, work: impl FnOnce(Scope) -> Result<T, Fault>) -> Result<T, Fault> {
        self.context.with(|ctx| {
            let helpers = self.helpers.clone().restore(&ctx).map_err(|_| Cause::Crashed)?;
            work(Scope { ctx, helpers })
        })
    }

    pub fn track_rejections(&self) -> Rejections {
        let rejections = Rejections::default();
        self.context.runtime().set_host_promise_rejection_tracker(Some(rejections.tracker()));
        rejections
    }

    pub fn run_jobs(&self) -> Result<(), Fault> {
        self.context.with(|ctx| ctx.drain_jobs().map_err(|_| Cause::Threw.into()))
    }

    pub fn is_job_pending(&self) -> bool {
        self.context.runtime().is_job_pending()
    }
}

pub struct Scope<'js> {
    pub ctx: Ctx<'js>,
    helpers: Object<'js>,
}

impl<'js> Scope<'js> {
    pub fn parse(&self, text: &str) -> rquickjs::Result<Value<'js>> {
        match may_hold_large_integer(text) {
            true => self.helpers.get::<_, Function>("parseExactly")?.call((text,)),
            false => self.ctx.json_parse(text),
        }
    }

    /// Turns an error into a fault with this cause, unless memory ran out.
    pub fn fault_as(&self, cause: Cause) -> impl Fn(Error) -> Fault {
        move |error| match error {
            Error::Exception => match self.describe(self.ctx.catch()) {
                Some(detail) => Fault::new(cause, &detail),
                None => Cause::OutOfMemory.into(),
            },
            Error::Allocation => Cause::OutOfMemory.into(),
            error => Fault::new(cause, &error.to_string()),
        }
    }

    /// Returns the exception's text, or `None` if it says that memory ran out.
    fn describe(&self, thrown: Value<'js>) -> Option<String> {
        if is_out_of_memory(&thrown) {
            return None;
        }
        let describe = self.helpers.get::<_, Function>("describe");
        match describe.and_then(|describe| describe.call((thrown,))) {
            Ok(detail) => Some(detail),
            Err(Error::Exception) if is_out_of_memory(&self.ctx.catch()) => None,
            Err(_) => Some(String::new()),
        }
    }
}

/// QuickJS throws null when it has no room even for the error.
fn is_out_of_memory(thrown: &Value) -> bool {
    let says = |key: &str, start: &str| {
        let text = thrown.as_object().and_then(|error| error.get::<_, String>(key).ok());
        text.is_some_and(|text| text.starts_with(start))
    };
    thrown.is_null() || (says("name", "InternalError") && says("message", "out of memory"))
}

/// Whether a JSON text may hold an integer that a double rounds. A false alarm only costs time.
fn may_hold_large_integer(text: &str) -> bool {
    let mut pieces = text.as_bytes().split(|byte| !byte.is_ascii_digit() && *byte != b'.');
    pieces.any(|piece| piece.len() >= INEXACT_DIGITS && !piece.contains(&b'.'))
}
