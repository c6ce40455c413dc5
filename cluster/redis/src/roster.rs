//! The roster on Redis: one hash in the first queue shard.

use async_trait::async_trait;
use roost_backend::shared::checks::{damaged, decoded};
use roost_backend::{BackendError, Lease, LeaseStatus, Result, Roster};
use roost_model::{NodeReport, Session, Stored};

use crate::Redis;
use crate::script::{Call, QUEUE, ROSTER};

const REVOKED: u8 = 0;
const LIVE: u8 = 1;

impl Redis {
    /// All of these wait for replicas. A failover that undid a renewal or a revocation, after
    /// someone had acted on it, would give a slot two owners.
    fn on_leases(&self, function: &str) -> Call {
        self.queue.call(&ROSTER, function, 0).key("leases").replicated()
    }

    fn on_lease(&self, function: &str, session: Session) -> Call {
        self.on_leases(function).arg(session.to_string())
    }

    async fn report(&self, function: &str, report: &NodeReport) -> Result<LeaseStatus> {
        let mut beat_and_report = report.beat.to_be_bytes().to_vec();
        report.encode_into(&mut beat_and_report);
        let call = self.on_lease(function, report.member.session).arg(beat_and_report);
        Ok(match self.queue.run(call).await? {
            Some(REVOKED) => LeaseStatus::Revoked,
            Some(LIVE) => LeaseStatus::Live,
            Some(_) if self.queue.is_irreplaceable(0) => LeaseStatus::Frozen,
            // Without a write for WAIT to follow, nothing shows that this is still the primary.
            Some(_) => return Err(BackendError::Frozen("its last snapshot has failed".into())),
            None => LeaseStatus::Unknown,
        })
    }
}

#[async_trait]
impl Roster for Redis {
    async fn join(&self, report: &NodeReport) -> Result<LeaseStatus> {
        self.report("join", report).await
    }

    async fn renew(&self, report: &NodeReport) -> Result<LeaseStatus> {
        self.report("renew", report).await
    }

    async fn leases(&self) -> Result<Vec<Lease>> {
        let (is_frozen, mut stored): (bool, Vec<(String, Vec<u8>)>) =
            self.queue.run(self.on_leases("leases")).await?;
        // Sessions are written at a fixed width, so text order is their order.
        stored.sort_unstable();
        stored.iter().map(|(session, lease)| lease_of(session, lease, is_frozen)).collect()
    }

    async fn revoke(&self, session: Session, seen_beat: u64) -> Result<bool> {
        self.queue.run(self.on_lease("revoke", session).arg(seen_beat)).await
    }

    async fn request_drain(&self, session: Session) -> Result<bool> {
        self.queue.run(self.on_lease("request_drain", session)).await
    }

    async fn forget(&self, session: Session) -> Result<()> {
        if self.queue.run(self.on_lease("forget", session)).await? {
            let calls = self.shards().map(|shard| {
                let call = self.queue.call(&QUEUE, "forget_batches", shard);
                call.key("batches").arg(session.to_string())
            });
            self.queue.run_all::<()>(calls.collect()).await?;
        }
        Ok(())
    }
}

fn lease_of(session: &str, stored: &[u8], is_frozen: bool) -> Result<Lease> {
    let session = u64::from_str_radix(session, 16).map_err(|_| damaged("session"))?;
    let (header, report) = stored.split_first_chunk::<10>().ok_or_else(|| damaged("lease"))?;
    let report: Option<NodeReport> = decoded((!report.is_empty()).then(|| report.to_vec()))?;
    // A node that was paused through the upgrade would file keys in format 1, so it gets no slots.
    let is_outdated = header[1] == b'-';
    Ok(Lease {
        session: Session(session),
        report: report.map(|it| NodeReport { leaving: it.leaving || is_outdated, ..it }),
        revoked: header[0] == b'R',
        draining: header[1] == b'D',
        is_frozen,
    })
}
