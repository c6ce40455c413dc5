//! Reads the features of many users for the admin API.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use roost_failure::{Failure, Kind};
use roost_model::wire::Features;
use roost_model::{Slot, UserId, feature_key};
use roost_store::{Dependency, Store};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::Front;

/// One call loads this many users at once, which leaves most of `limits.loads` to visitors.
const CONCURRENT_LOADS: usize = 16;

/// A process scans one slot at a time for names, so that readers never take more than a core.
static SCANS: Semaphore = Semaphore::const_new(1);

/// What one call has read so far.
#[derive(Default)]
struct Reading {
    features: Mutex<Features>,
    bytes: AtomicUsize,
    dependencies: Mutex<Vec<Dependency>>,
}

impl Front {
    pub(super) async fn read_features(
        &self,
        users: Vec<UserId>,
        names: Option<Vec<String>>,
    ) -> Result<Features, Failure> {
        let (core, since, reading) = (&self.core, self.core.since(), Reading::default());
        let read = async {
            let Some(names) = names else { return self.read_all(users, &reading).await };
            concurrently(users, CONCURRENT_LOADS, |user| self.read_named(user, &names, &reading))
                .await
        };
        let too_slow =
            |_| Failure::unavailable("the users could not be read in time; ask for fewer");
        timeout(core.settings.timeouts.hold, read).await.map_err(too_slow)??;
        core.check_lease()?;
        core.pass(since, &reading.dependencies.into_inner()).await?;
        Ok(reading.features.into_inner())
    }

    async fn read_named(
        &self,
        user: UserId,
        names: &[String],
        reading: &Reading,
    ) -> Result<(), Failure> {
        let (place, mut values) = (self.core.layout().place(user.hash()), Vec::new());
        for name in names {
            let key = feature_key(&user, name);
            let read = |now_ms| self.core.store.feature(key.as_bytes(), place, now_ms);
            let (value, dependency) = self.handle.operate(place, read).await?;
            reading.dependencies.lock().extend(dependency);
            if let Some(value) = value {
                let bytes = name.len() + value.len();
                if reading.bytes.fetch_add(bytes, Relaxed) + bytes > Features::MAX_BYTES {
                    return Err(too_large());
                }
                values.push((name.clone(), value.into()));
            }
            tokio::task::consume_budget().await;
        }
        reading.features.lock().0.push((user, values));
        Ok(())
    }

    /// Imports and apps may give a feature any name, so only a scan finds them all.
    async fn read_all(&self, users: Vec<UserId>, reading: &Reading) -> Result<(), Failure> {
        let mut by_slot = BTreeMap::<Slot, Vec<UserId>>::new();
        for user in users {
            by_slot.entry(self.core.layout().slot_of(&user)).or_default().push(user);
        }
        let loads_each = (CONCURRENT_LOADS / by_slot.len().max(1)).max(1);
        let read = |(slot, users)| self.read_slot(slot, users, loads_each, reading);
        concurrently(by_slot, CONCURRENT_LOADS, read).await
    }

    /// Users who are evicted before the scan ends get another.
    async fn read_slot(
        &self,
        slot: Slot,
        mut users: Vec<UserId>,
        loads: usize,
        reading: &Reading,
    ) -> Result<(), Failure> {
        while !users.is_empty() {
            let places = Vec::from_iter(users.iter().map(|it| self.core.layout().place(it.hash())));
            concurrently(places, loads, |place| self.handle.load_user(place)).await?;
            let (permit, asked) = (SCANS.acquire().await, std::mem::take(&mut users));
            let scan = move |store: &Store, now_ms| {
                let _permit = permit;
                (store.feature_names(slot, &asked, now_ms, Features::MAX_BYTES), asked)
            };
            let (found, asked) = self.core.offload(scan).await?;
            // The caller sends this refusal again.
            let found = found.map_err(|_| self.core.not_serving())?.ok_or_else(too_large)?;
            for (user, names) in asked.into_iter().zip(found) {
                match names {
                    Some(names) => self.read_named(user, &Vec::from_iter(names), reading).await?,
                    None => users.push(user),
                }
            }
        }
        Ok(())
    }
}

fn too_large() -> Failure {
    Failure::refused(Kind::TooLarge, Features::TOO_LARGE)
}

async fn concurrently<T, F: Future<Output = Result<(), Failure>>>(
    items: impl IntoIterator<Item = T>,
    limit: usize,
    work: impl FnMut(T) -> F,
) -> Result<(), Failure> {
    stream::iter(items).map(Ok).try_for_each_concurrent(limit, work).await
}
