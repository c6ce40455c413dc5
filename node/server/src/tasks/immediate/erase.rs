//! Forgets a user. It runs between appends, so that no event falls between its steps.

use std::time::Duration;

use hyper::StatusCode;
use roost_model::{Claim, UserId};
use roost_net::Failure;
use roost_store::Store;

use super::TaskHost;
use super::publisher::Publication;
use crate::tasks::erasures::UnderWay;

/// A marker covers its whole millisecond, and must not cover the user's next event.
const LET_THE_CLOCK_MOVE: Duration = Duration::from_millis(1);

impl TaskHost {
    /// Returns the publications that may go on, and the erasures to hold until their notes are appended.
    pub(super) async fn erase_users_of(
        &mut self,
        publications: Vec<Publication>,
    ) -> (Vec<Publication>, Vec<UnderWay>) {
        let users = publications.iter().filter_map(|publication| publication.erased.as_ref());
        let begun = users.map(|(claim, user)| self.board.erasures.begin(claim.slot, user.hash()));
        let under_way = Vec::from_iter(begun);
        let mut rest = Vec::with_capacity(publications.len());
        for publication in publications {
            if let Some((claim, user)) = &publication.erased
                && let Err(failure) = self.erase(*claim, user).await
            {
                let _ = publication.reply.send(Err(failure.after_an_effect()));
                continue;
            }
            rest.push(publication);
        }
        (rest, under_way)
    }

    async fn erase(&mut self, claim: Claim, user: &UserId) -> Result<(), Failure> {
        let core = &self.core;
        // The replay that follows leaves the user out.
        self.running.iter_mut().for_each(|running| drop(running.partitions.remove(&claim.slot)));
        self.board.taps.forget(claim.slot);
        let fenced = Claim { epoch: core.fence_epoch(claim.epoch), ..claim };
        let marked = self.backend.topics().erase(fenced, user, core.clock.wall_ms()).await;
        if !marked
            .map_err(|error| Failure::unknown(StatusCode::SERVICE_UNAVAILABLE, error.to_string()))?
        {
            return Err(core.not_serving());
        }
        let (place, user) = (core.layout().place(user.hash()), user.clone());
        core.operate(Some(place), |_| core.store.admit(place)).await?;
        let erased = core.aside(move |store: &Store, now_ms| store.erase(&user, now_ms)).await?;
        core.note_write();
        tokio::time::sleep(LET_THE_CLOCK_MOVE).await;
        erased.map_err(|_| core.not_serving())
    }
}
