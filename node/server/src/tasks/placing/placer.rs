//! On the owner of slot 0: asks all nodes how they are, and stores what the placer makes of that.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use roost_backend::{Result, Trouble};
use roost_model::placement::Vitals;
use roost_model::wire::Call;
use roost_model::{Member, Slot};
use roost_net::{Patience, Target};
use roost_placement::{Placer, Policy, is_stranded};

use crate::tasks::context::Context;

const LOOK_EVERY: Duration = Duration::from_millis(100);
const SURVEY_EVERY: Duration = Duration::from_secs(2);
const PATIENCE: Patience = Patience { hold: Duration::ZERO, reply: Duration::from_secs(1) };

pub(in crate::tasks) async fn keep_placing(context: Arc<Context>) {
    let (core, settings) = (&context.core, &context.core.settings.placement);
    let policy = Policy {
        candidates: settings.candidates,
        patience_ms: settings.patience.as_millis() as u64,
    };
    let (mut placer, mut due, mut trouble) =
        (None, Duration::ZERO, Trouble::new("place workers and tasks"));
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        if !core.may_serve() || core.slots.open_claim(Slot(0)).is_none() {
            placer = None;
        } else if due <= core.clock.elapsed() || is_any_waiting(&context) {
            due = core.clock.elapsed() + SURVEY_EVERY.min(settings.patience);
            trouble.note(place(&context, placer.get_or_insert_with(|| Placer::new(policy))).await);
        }
    }
}

fn is_any_waiting(context: &Context) -> bool {
    let (placements, deployment) = (context.homes.current(), context.board.current());
    let (placed, table) = (
        |name| placements.units.get(name).filter(|it| it.gone_ms.is_none()),
        context.courier.table(),
    );
    deployment.placed_tasks().any(|it| placed(it.task.name()).is_none())
        || deployment
            .workers
            .iter()
            .any(|(name, it)| placed(name).is_none_or(|own| own.revision != it.spec.revision))
        || placements.units.values().any(|placed| is_stranded(placed, &table))
}

/// If another node stores a version meanwhile, the next survey starts from that.
async fn place(context: &Context, placer: &mut Placer) -> Result<()> {
    let old = context.backend.tasks().placements().await?;
    // Read second, so that a node that the placements name and it lacks has truly left.
    let Some(table) = context.backend.control().table().await? else { return Ok(()) };
    let ask = async |Member { session, .. }: &Member| {
        let call = Call::Vitals { is_for_people: false };
        let reply = context.courier.call(Target::Node(*session), &call, PATIENCE).await.ok()?;
        Some((*session, serde_json::from_slice::<Vitals>(reply.body()).ok()?))
    };
    let survey =
        Vec::from_iter(join_all(table.members.iter().map(ask)).await.into_iter().flatten());
    let Some(next) = placer.decide(&old, &table, &survey, context.core.clock.wall_ms()) else {
        return Ok(());
    };
    if context.backend.tasks().put_placements(old.version, &next).await? {
        let moved = next
            .units
            .iter()
            .filter(|(name, new)| old.units.get(*name).is_none_or(|old| old.home != new.home));
        for (name, placed) in moved {
            let node = table.member(placed.home).map(|it| it.name.as_str());
            tracing::info!(name, node, "placed");
        }
    }
    Ok(())
}
