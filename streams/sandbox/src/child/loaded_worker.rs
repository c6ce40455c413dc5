//! A worker's module, which stays loaded between calls.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use rquickjs::function::This;
use rquickjs::{Error, Function, Module, Object, Persistent, Value};

use super::outgoing::Outgoing;
use super::realm::{Realm, Scope};
use super::rejections::Rejections;
use crate::failure::{Cause, Fault};
use crate::worker::{BATCH_TIME, Call, Hook, Report, WorkerRequest};

/// After this much output, the rest of a batch waits for the next request.
const BATCH_BYTES: usize = 1 << 20;
const MAX_MANIFEST_BYTES: usize = 256 << 10;

pub struct LoadedWorker {
    /// The module's exports come first, because they must be dropped before their runtime.
    exports: Option<Persistent<Object<'static>>>,
    realm: Realm,
    rejections: Rejections,
    outgoing: Rc<RefCell<Outgoing>>,
}

impl LoadedWorker {
    pub fn new(memory_bytes: usize) -> rquickjs::Result<Self> {
        let realm = Realm::new(memory_bytes, |_| Ok(()))?;
        let rejections = realm.track_rejections();
        Ok(Self { exports: None, realm, rejections, outgoing: Rc::default() })
    }

    pub fn handle(&mut self, request: WorkerRequest) -> Report {
        let outcome = match request {
            WorkerRequest::Load { source, schemas } => {
                self.outgoing.borrow_mut().schemas = schemas;
                self.load(&source).map(Some)
            }
            WorkerRequest::Call(calls) => self.call_all(&calls).map(|()| None),
        };
        let report = self.outgoing.borrow_mut().take_report();
        Report { manifest: outcome.clone().ok().flatten(), fault: outcome.err(), ..report }
    }

    /// Gives what the file declares, as JSON.
    fn load(&mut self, source: &str) -> Result<String, Fault> {
        let (exports, manifest) = self.realm.enter(|scope| {
            let (exports, manifest) = evaluate(&scope, source, &self.outgoing)
                .map_err(scope.fault_as(Cause::BadWorker))?;
            Ok((Persistent::save(&scope.ctx, exports), manifest))
        })?;
        self.exports = Some(exports);
        match manifest.len() <= MAX_MANIFEST_BYTES {
            true => Ok(roost_text::replace_lone_surrogates(&manifest).into()),
            false => Err(Fault::new(Cause::BadWorker, "its queries and streams are too long")),
        }
    }

    fn call_all(&self, calls: &[Call]) -> Result<(), Fault> {
        let (exports, started) = (self.exports.clone().ok_or(Cause::Crashed)?, Instant::now());
        for call in calls {
            self.outgoing.borrow_mut().begin_call(call.time_ms);
            self.realm.enter(|scope| {
                let exports = exports.clone().restore(&scope.ctx).map_err(|_| Cause::Crashed)?;
                call_hook(&scope, &exports, call).map_err(|error| match error {
                    Error::WouldBlock => Fault::new(Cause::Threw, "its promise never settles"),
                    error => scope.fault_as(Cause::Threw)(error),
                })
            })?;
            // What it left for later belongs to this call.
            self.realm.run_jobs()?;
            self.rejections.check()?;
            let mut outgoing = self.outgoing.borrow_mut();
            outgoing.report.completed += 1;
            if outgoing.bytes >= BATCH_BYTES || started.elapsed() >= BATCH_TIME {
                break;
            }
        }
        Ok(())
    }
}

fn evaluate<'js>(
    scope: &Scope<'js>,
    source: &str,
    outgoing: &Rc<RefCell<Outgoing>>,
) -> rquickjs::Result<(Object<'js>, String)> {
    let (ctx, sender, printer) = (&scope.ctx, outgoing.clone(), outgoing.clone());
    let send = move |stream: String, json: String| sender.borrow_mut().emit(&stream, json).err();
    let print = move |line: String| printer.borrow_mut().print(line);
    let prelude: Function = ctx.eval(include_str!("worker.js"))?;
    let describe: Function =
        prelude.call((Function::new(ctx.clone(), send)?, Function::new(ctx.clone(), print)?))?;
    let (module, evaluated) = Module::declare(ctx.clone(), "worker", source)?.eval()?;
    evaluated.finish::<()>()?;
    let named = module.namespace()?;
    let exports = named.get::<_, Value>("default")?.into_object().unwrap_or(named);
    let manifest = describe.call((exports.clone(),))?;
    Ok((exports, manifest))
}

fn call_hook<'js>(scope: &Scope<'js>, exports: &Object<'js>, call: &Call) -> rquickjs::Result<()> {
    let Some(hook) = exports.get::<_, Option<Function>>(call.hook.name())? else { return Ok(()) };
    let this = This(exports.clone());
    let returned: Value = match &call.hook {
        Hook::Result { query, id, json } => {
            let about = Object::new(scope.ctx.clone())?;
            about.set("ts", call.time_ms as f64)?;
            about.set("id", id.as_str())?;
            hook.call((this, scope.parse(json)?, query.as_str(), about))?
        }
        _ => hook.call((this,))?,
    };
    returned.as_promise().map_or(Ok(()), |promise| promise.finish())
}
