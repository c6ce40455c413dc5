//! Charges all that an engine allocates to its task.
//!
//! Operators give up as soon as the task is stopped, so what they have made may be partial. None of
//! that reaches the host.

use std::io;
use std::sync::Arc;

use roost_memory::{Charge, metered, must_stop, unmetered};

use super::{Engine, Host, Output};
use crate::value::Value;

impl Engine {
    /// From now on it fails with [`io::ErrorKind::OutOfMemory`] once its task has been stopped.
    pub fn charged_to(self, charge: Charge) -> Self {
        Self { charge: Some(charge), ..self }
    }

    /// As [`set_stored`](Self::set_stored), with the records counted as the engine's.
    pub fn load_stored(
        &mut self,
        input: usize,
        read: impl FnOnce() -> io::Result<Arc<[Value]>>,
    ) -> io::Result<()> {
        metered(self.charge.clone(), || read().map(|records| self.set_stored(input, records)))
    }

    #[inline]
    pub(super) fn metered(
        &mut self,
        host: &mut Host,
        work: impl FnOnce(&mut Self, &mut Host) -> io::Result<()>,
    ) -> io::Result<()> {
        let Some(charge) = &self.charge else { return work(self, host) };
        charge.check()?;
        let deliver = &mut |output: Output<'_>| {
            if !must_stop() {
                unmetered(|_| (host.deliver)(output));
            }
        };
        let host = &mut Host { services: host.services, deliver };
        metered(Some(charge.clone()), || work(self, host))?;
        Ok(self.charge.as_ref().map_or(Ok(()), Charge::check)?)
    }
}
