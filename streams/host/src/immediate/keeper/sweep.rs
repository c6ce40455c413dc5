//! Deletes the state and the features that a removed or edited task has left in a slot.

use std::collections::BTreeSet;

use roost_backend::Backend;
use roost_failure::Failure;
use roost_model::{Claim, StateKey, UserId, feature_name};
use roost_plugin::StoredKeys;

use super::wait_for_room;
use crate::checkpoint::Checkpoint;
use crate::immediate::record::Retired;
use crate::immediate::slot::SlotTasks;
use crate::immediate::slots::Slots;

const KEYS_PER_TURN: usize = 256;

/// Returns what is ready to be swept. An edited task's features are served until the new ones are whole.
pub(super) fn next(slot: &SlotTasks, now_ms: u64) -> Option<&Retired> {
    let is_replaced = |name: &String| {
        slot.lanes.iter().all(|lane| lane.is_rebuilt || !lane.progress.features.contains(name))
    };
    let is_ready =
        |it: &&Retired| it.sweep_at_ms <= now_ms && features_of(it).iter().all(is_replaced);
    // Until the record says that the task is gone, a crash could bring it back without its state.
    let record = slot.record.as_ref().filter(|_| slot.running.is_some() && !slot.is_unsaved)?;
    record.retired.iter().find(is_ready)
}

fn features_of(retired: &Retired) -> &[String] {
    retired.entry.progress.as_ref().map_or(&[], |progress| &progress.features)
}

pub(super) async fn run(slots: &Slots, backend: &dyn Backend, claim: Claim) -> Result<(), Failure> {
    let retired = slots.lock(claim).and_then(|slot| next(&slot, slots.now_ms()).cloned());
    let Some(retired) = retired else { return Ok(()) };
    let (node, since) = (&slots.node, slots.node.since());
    if retired.entry.progress.is_none() {
        Checkpoint(retired.entry.state, claim.slot).remove(backend).await?;
    } else {
        let is_left = |key: &[u8]| match StateKey::parse(key) {
            Some(key) => key.state == retired.entry.state && !retired.keeps_state,
            None => feature_name(key)
                .is_some_and(|name| features_of(&retired).iter().any(|it| it == name)),
        };
        let (had_all, mut found) = (node.has_all_users(claim.slot), BTreeSet::new());
        node.visit_slot(claim.slot, |key, (_, expires_at)| {
            found.extend(is_left(key).then(|| (key.to_vec(), expires_at)));
        });
        delete(slots, claim, found).await?;
        let (is_all_seen, mut stored) =
            (had_all && node.has_all_users(claim.slot), StoredKeys::of(claim.slot));
        while !is_all_seen && let Some(entries) = stored.next(backend).await? {
            let live = entries.iter().filter(|it| it.record().live_value(slots.now_ms()).is_some());
            let keys = live.map(|it| (it.address().key().to_vec(), it.record().expires_at));
            delete(slots, claim, keys.filter(|(key, _)| is_left(key)).collect()).await?;
        }
        node.sync_slot(since, claim.slot).await?;
    }
    if let Some(mut slot) = slots.lock(claim) {
        slot.record.iter_mut().for_each(|record| record.retired.retain(|own| *own != retired));
        (slot.is_unsaved, slot.interruptions) = (true, slot.interruptions + 1);
        // A task that has come back may have waited for this.
        let running = slots.running.lock().clone();
        if running.tasks.iter().any(|task| task.state() == retired.entry.state) {
            slot.follow(&running, slots.now_ms());
        }
    }
    Ok(())
}

/// Each key comes with its expiry.
async fn delete(
    slots: &Slots,
    claim: Claim,
    keys: BTreeSet<(Vec<u8>, u64)>,
) -> Result<(), Failure> {
    let node = &slots.node;
    for (count, (key, expires_at)) in keys.iter().enumerate() {
        if count % KEYS_PER_TURN == 0 {
            wait_for_room(slots).await;
            tokio::task::yield_now().await;
        }
        let user = UserId::leading(key).and_then(|id| UserId::parse(str::from_utf8(id).ok()?));
        let (Some(user), Ok(text)) = (user, str::from_utf8(key)) else { continue };
        let place = node.layout().place(user.hash());
        let delete = |now_ms| {
            let Some(slot) = slots.lock(claim) else { return Ok(()) };
            let name = feature_name(key).unwrap_or_default();
            let is_kept =
                match slot.lanes.iter().find(|it| it.progress.features.iter().any(|it| it == name))
                {
                    Some(heir) => {
                        let state = heir.task.state().key_of(&user);
                        heir.users.contains_key(&user)
                            || node.read_own(&state, place, now_ms)?.is_some()
                    }
                    // A task of another kind may have stored a new value, which always has an expiry.
                    None => {
                        let mut tasks =
                            slot.running.iter().flat_map(|it| it.deployment.all_tasks());
                        *expires_at > 0 && tasks.any(|task| task.features().any(|own| own == name))
                    }
                };
            if is_kept { Ok(()) } else { slot.home.write((text, place), None, now_ms) }
        };
        node.operate(place, delete).await?;
    }
    Ok(())
}
