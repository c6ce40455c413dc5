//! What an engine's results go through: to topics, keys and files.

use std::io;
use std::sync::Arc;

use roost_jsflow::{FileSinks, Host, Output, Services, Task};
use roost_memory::Charge;
use roost_model::Slot;

use super::Context;
use super::delivery::BYTES_PER_CALL;
use super::forget::Forgotten;
use super::lease::Leases;
use super::log::BackendLog;
use crate::erasures::ErasureWatch;
use crate::key_writes::KeyWrites;
use crate::outbox::Outbox;
use crate::placing::Tenure;

const ROWS_PER_PIECE: usize = 256;

pub(super) struct Outlet {
    pub tenure: Tenure,
    pub slots: Vec<Slot>,
    /// Set for a per-user task, which stores its slot's features itself.
    pub own_erasures: Option<ErasureWatch>,
    pub files: Option<FileSinks>,
    /// Held until it has caught up, so that no older value is seen.
    pub keys: KeyWrites,
    pub keys_charge: Charge,
    pub leases: Leases,
    pub forgotten: Forgotten,
}

impl Outlet {
    pub fn drive(
        &mut self,
        context: &Context,
        task: &Arc<Task>,
        outbox: &mut Outbox,
        work: impl FnOnce(&mut Host) -> io::Result<()>,
    ) -> io::Result<()> {
        let (node, slot, mut outcome) = (&*context.node, self.tenure.slot(), Ok(()));
        let mut take = |output: Output| {
            self.keys_charge.add(self.keys.take(node, task, output));
            if let Some(files) = &mut self.files {
                files.take(output, &mut |aside| outbox.refuse(node, task, slot, aside))?;
            }
            let mut post = |output| {
                outbox.take(node, task, slot, output);
                if outbox.bytes >= BYTES_PER_CALL { context.send_events(outbox) } else { Ok(()) }
            };
            match output {
                // A large firing goes out as it is made.
                Output::Records { sink, firing, rows } => rows
                    .chunks(ROWS_PER_PIECE)
                    .try_for_each(|rows| post(Output::Records { sink, firing, rows })),
                other => post(other),
            }
        };
        let forgotten = &self.forgotten;
        let mut take_unless_forgotten = |output: Output| match output {
            Output::Records { sink, firing, rows } if !forgotten.is_empty() => rows
                .split(|row| forgotten.has_user_of(row.record()))
                .try_for_each(|rows| take(Output::Records { sink, firing, rows })),
            Output::SetAside(aside) if forgotten.has_user_of(aside.record()) => Ok(()),
            other => take(other),
        };
        let deliver = &mut |output: Output| {
            if outcome.is_ok() {
                outcome = take_unless_forgotten(output);
            }
        };
        let log = BackendLog {
            backend: &*context.backend,
            runtime: &context.runtime,
            slots: &self.slots,
        };
        let services =
            Services { log: &log, scripts: &*context.sandbox, threads: context.threads()? };
        work(&mut Host { services, deliver }).and(outcome)
    }

    pub fn commit(&mut self, context: &Context) -> io::Result<()> {
        if !context.holds(self.tenure) {
            return Ok(());
        }
        match (self.own_erasures.clone(), self.tenure) {
            (Some(watch), Tenure::Slot(claim)) => {
                // They may have been erased since the firing began.
                let mut erased = watch.lock();
                self.forgotten.add(erased.drain());
                self.prepare_keys(context);
                self.keys.store_own(&context.node, claim);
            }
            _ => {
                self.prepare_keys(context);
                context.send_keys(&mut self.keys, self.tenure, |slot| self.forgotten.seen(slot))?;
            }
        }
        self.keys_charge.set(0);
        self.files.as_mut().map_or(Ok(()), FileSinks::commit)
    }

    fn prepare_keys(&mut self, context: &Context) {
        let now_ms = context.node.clock().wall_ms();
        self.leases.renew(&mut self.keys, now_ms);
        self.forgotten.strike_from(&context.node, &mut self.keys);
        self.leases.grant(&mut self.keys, now_ms);
    }
}
