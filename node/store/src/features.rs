//! Reads users' features for callers outside the node.

use std::collections::{BTreeSet, HashMap};

use roost_model::{Place, Slot, UserId, feature_name};

use crate::item::Item;
use crate::store::Access;
use crate::{Blocked, Dependency, Store};

/// The names of a user's features, or `None` if the user was not in memory throughout the scan.
type Names = Option<BTreeSet<String>>;

impl Store {
    /// Returns the value, and what a reply that shows it must wait for.
    pub fn feature(
        &self,
        key: &[u8],
        place: Place,
        now_ms: u64,
    ) -> Result<(Option<Vec<u8>>, Option<Dependency>), Blocked> {
        let copy = |item: Option<Item<'_>>| (item.map(|it| it.value.to_vec()), Access::Bump);
        self.lookup(key, self.position(key, place), now_ms, copy)
    }

    /// `None` if the names take over `max_bytes`. It reads the whole slot, which takes too long for a
    /// serving thread.
    pub fn feature_names(
        &self,
        slot: Slot,
        users: &[UserId],
        now_ms: u64,
        max_bytes: usize,
    ) -> Result<Option<Vec<Names>>, Blocked> {
        let places = Vec::from_iter(users.iter().map(|user| self.layout().place(user.hash())));
        let indexes: HashMap<_, _> =
            users.iter().map(|it| it.as_str().as_bytes()).zip(0..).collect();
        let (mut found, mut bytes) = (vec![Some(BTreeSet::new()); users.len()], 0);
        self.scan(slot.index(), |partition, scan| {
            for (place, names) in places.iter().zip(&mut found) {
                match partition.admit(Some(*place)) {
                    Err(Blocked::NotLoaded(_)) => *names = None,
                    other => other?,
                }
            }
            partition.table.index.visit(scan, |item| {
                if bytes <= max_bytes
                    && let Some(&index) = UserId::leading(item.key()).and_then(|id| indexes.get(id))
                    && let Some(Some(names)) = found.get_mut::<usize>(index)
                    && let Some(name) = feature_name(item.key())
                    && item.live(now_ms).is_some()
                    && names.insert(name.to_owned())
                {
                    bytes += name.len();
                }
            });
            Ok(())
        })?;
        Ok((bytes <= max_bytes).then_some(found))
    }
}
