//! On the owner of slot 0: asks all nodes how they are, and stores what the placer makes of that.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use roost_backend::Edited;
use roost_client::{CallTimeouts, Target};
use roost_failure::{Failure, LogLimiter};
use roost_model::{Member, Slot};
use roost_placement::{Placer, Policy, needs_placement};
use roost_streams_model::StreamsCall;
use roost_streams_model::placement::Placements;

use crate::context::Context;

const POLL_EVERY: Duration = Duration::from_millis(100);
const SURVEY_EVERY: Duration = Duration::from_secs(2);
const TIMEOUTS: CallTimeouts = CallTimeouts { hold: Duration::ZERO, reply: Duration::from_secs(1) };

pub(crate) async fn keep_placing(context: Arc<Context>) {
    let (node, settings) = (&context.node, &context.node.settings().placement);
    let patience_ms = settings.patience.as_millis() as u64;
    let policy = Policy { candidates: settings.candidates, patience_ms };
    let (mut placer, mut due, mut log) =
        (None, Duration::ZERO, LogLimiter::new("place workers and tasks"));
    loop {
        tokio::time::sleep(POLL_EVERY).await;
        if !node.may_serve() || node.claim_on(Slot::FIRST).is_none() {
            placer = None;
        } else if due <= node.clock().elapsed() || is_any_waiting(&context) {
            due = node.clock().elapsed() + SURVEY_EVERY.min(settings.patience);
            log.note(place(&context, placer.get_or_insert_with(|| Placer::new(policy))).await);
        }
    }
}

fn is_any_waiting(context: &Context) -> bool {
    let (placements, deployment) = (context.placements.current(), context.registry.current());
    let table = context.cluster.table();
    let placed = |name| placements.units.get(name).filter(|it| it.gone_ms.is_none());
    let revision = |name| placed(name).map(|it| it.revision);
    deployment.placed_tasks().any(|it| placed(it.task.name()).is_none())
        || deployment.workers.iter().any(|(name, it)| revision(name) != Some(it.spec.revision))
        || placements.units.values().any(|placed| needs_placement(placed, &table))
}

/// If another node stores a version meanwhile, the next survey starts from that.
async fn place(context: &Context, placer: &mut Placer) -> Result<(), Failure> {
    let document = &context.placements.document;
    let old = document.read().await?;
    // Read second, so that a node that the placements name and it lacks has truly left.
    let Some(table) = context.backend.control().table().await? else { return Ok(()) };
    let ask = async |Member { session, .. }: &Member| {
        let call = StreamsCall::NodeStats { is_for_people: false };
        Some((*session, context.cluster.ask(Target::Node(*session), &call, TIMEOUTS).await.ok()?))
    };
    let survey =
        Vec::from_iter(join_all(table.members.iter().map(ask)).await.into_iter().flatten());
    let Some(next) = placer.decide(&old, &table, &survey, context.now_ms()) else { return Ok(()) };
    let store = |stored: &mut Placements| {
        if stored.version == old.version {
            stored.units.clone_from(&next.units);
        }
        Ok::<_, Failure>(())
    };
    let Edited { before, after } = document.edit(store).await?;
    for (name, placed) in &after.units {
        if before.units.get(name).is_none_or(|old| old.home != placed.home) {
            let node = table.member(placed.home).map(|it| it.name.as_str());
            tracing::info!(name, node, "placed");
        }
    }
    Ok(())
}
