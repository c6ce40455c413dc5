//! Creating, changing and deleting subscriptions.

use roost_model::cursor::Cursor;
use roost_model::directory::{Delivery, Directory, Subscription};

use super::insert_new;
use crate::broker::Broker;
use crate::deliver::folder_of;
use crate::error::{Code, Result, invalid, not_found};
use crate::progress::Progress;

impl Broker {
    /// It receives what is published from now on.
    pub async fn create_subscription(&self, name: &str, new: Subscription) -> Result<Directory> {
        let directory = self.directory().await?;
        let topic = new.topic.as_ref().ok_or_else(|| invalid("`topic` is missing"))?;
        self.require_topic(&directory, topic).await?;
        if let Some(policy) = &new.dead_letters {
            self.require_topic(&directory, &policy.topic).await?;
        }
        let heads = self.backend.topics().heads(topic).await?;
        self.add_subscription(name, new, heads.into_iter().map(Cursor::at).collect()).await
    }

    pub async fn add_subscription(
        &self,
        name: &str,
        new: Subscription,
        cursors: Vec<Cursor>,
    ) -> Result<Directory> {
        self.store_cursors(new.id, cursors).await?;
        let add = |it: &mut Directory| {
            insert_new(&mut it.subscriptions, "subscription", name.into(), new.clone())
        };
        self.add_with_cursors(new.id, add).await
    }

    pub(super) async fn store_cursors(&self, id: u64, cursors: Vec<Cursor>) -> Result<()> {
        let mut progress = Progress::new(id, self.backend.cluster().layout.slots);
        progress.restart(cursors);
        // The id is new, so only a repeat of this very write can be in its way.
        progress.commit(&*self.backend, self.clock.wall_ms()).await.map(drop)
    }

    pub async fn update_subscription(
        &self,
        name: &str,
        update: impl Fn(&Subscription) -> Result<Subscription>,
    ) -> Result<Directory> {
        let missing = || not_found("subscription", name);
        let directory = self.directory().await?;
        let old = directory.subscriptions.get(name).ok_or_else(missing)?;
        let new = update(old)?;
        if let Some(policy) = new.dead_letters.filter(|it| Some(it) != old.dead_letters.as_ref()) {
            self.require_topic(&directory, &policy.topic).await?;
        }
        self.edit(|directory| {
            let subscription = directory.subscriptions.get_mut(name).ok_or_else(missing)?;
            let updated = update(subscription)?;
            check_folder(subscription, &updated)?;
            *subscription = updated;
            Ok(())
        })
        .await
    }

    pub async fn delete_subscription(&self, name: &str) -> Result<()> {
        let missing = || not_found("subscription", name);
        let remove =
            |it: &mut Directory| it.subscriptions.remove(name).map(drop).ok_or_else(missing);
        self.edit(remove).await.map(drop)
    }
}

/// After a crash, a committed file may wait in the folder for its name. It must still be found.
fn check_folder(old: &Subscription, new: &Subscription) -> Result<()> {
    let folder = |it: &Subscription| match &it.delivery {
        Delivery::Files(files) => Some(folder_of(files)),
        _ => None,
    };
    match folder(old).is_none_or(|kept| Some(kept) == folder(new)) {
        true => Ok(()),
        false => Err(Code::FailedPrecondition.because(
            "a file subscription stays one, in its folder; create another, and seek it to a \
             snapshot of this one",
        )),
    }
}
