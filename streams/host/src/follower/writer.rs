//! What an engine's results go through: to topics, keys and files.

use std::io;

use roost_jsflow::{FileSinks, Host, Output, Services, Task};
use roost_memory::Charge;
use roost_model::Slot;

use super::Context;
use super::delivery::BYTES_PER_CALL;
use super::erased::ErasedUsers;
use super::expiry::Expiries;
use super::log::BackendLog;
use crate::erasures::ErasureWatch;
use crate::key_writes::KeyWrites;
use crate::outbox::Outbox;
use crate::placements::Tenure;

const ROWS_PER_PIECE: usize = 256;

pub(super) struct ResultWriter {
    pub tenure: Tenure,
    pub slots: Vec<Slot>,
    /// Only a per-user task has one, as it stores its slot's features itself.
    pub own_erasures: Option<ErasureWatch>,
    pub files: Option<FileSinks>,
    /// These wait until the engine has caught up, so that no older value is seen.
    pub keys: KeyWrites,
    pub keys_charge: Charge,
    pub expiries: Expiries,
    pub erased: ErasedUsers,
}

impl ResultWriter {
    pub fn drive(
        &mut self,
        context: &Context,
        task: &Task,
        outbox: &mut Outbox,
        work: impl FnOnce(&mut Host) -> io::Result<()>,
    ) -> io::Result<()> {
        let (node, slot, mut outcome) = (&*context.node, self.tenure.slot(), Ok(()));
        let mut take = |output: Output| {
            outbox.sender.health.note(output);
            self.keys_charge.add(self.keys.take(node, task, output));
            if let Some(files) = &mut self.files {
                files.take(output, &mut |aside| outbox.refuse(slot, aside))?;
            }
            let mut post = |output| {
                outbox.take(task, slot, output);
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
        let erased = &self.erased;
        let mut take_unless_erased = |output: Output| match output {
            Output::Records { sink, firing, rows } if !erased.is_empty() => rows
                .split(|row| erased.has_user_of(row.record()))
                .try_for_each(|rows| take(Output::Records { sink, firing, rows })),
            Output::SetAside(aside) if erased.has_user_of(aside.record()) => Ok(()),
            other => take(other),
        };
        let deliver = &mut |output: Output| {
            if outcome.is_ok() {
                outcome = take_unless_erased(output);
            }
        };
        let log = BackendLog { context, slots: &self.slots };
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
                let mut users = watch.lock();
                self.erased.add(users.drain());
                self.prepare_keys(context);
                self.keys.store_own(&context.node, claim);
            }
            _ => {
                self.prepare_keys(context);
                context.send_keys(&mut self.keys, self.tenure, |slot| self.erased.seen(slot))?;
            }
        }
        self.keys_charge.set(0);
        self.files.as_mut().map_or(Ok(()), FileSinks::commit)
    }

    fn prepare_keys(&mut self, context: &Context) {
        let now_ms = context.now_ms();
        self.expiries.renew(&mut self.keys, now_ms);
        self.erased.remove_from(&context.node, &mut self.keys);
        self.expiries.assign(&mut self.keys, now_ms);
    }
}
