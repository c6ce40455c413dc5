//! Rows at the owner of their keys, which need not have the source itself.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use roost_backend::{Backend, BackendError};
use roost_failure::Failure;
use roost_model::Stored;
use roost_model::source::PartitionBookmark;
use roost_model::wire::KeyValue;
use roost_streams_model::{Row, Values};
use tokio::sync::Mutex;

use crate::context::Context;

const LOADS_AT_ONCE: usize = 8;

pub(crate) struct RowStore {
    context: Arc<Context>,
    /// It is held from the check of a batch until its rows are set, so no later batch comes between.
    turn: Mutex<()>,
}

impl RowStore {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, turn: Mutex::default() }
    }

    pub async fn read(&self, keys: &[String]) -> Result<Values, Failure> {
        let loads = Vec::from_iter(keys.iter().map(|key| self.context.node.load_key(key)));
        let values = stream::iter(loads).buffered(LOADS_AT_ONCE);
        let texts = values.map_ok(|value| String::from_utf8(value?).ok());
        texts.try_collect().await.map(Values)
    }

    /// Leaves out the rows of users who were erased after their change.
    pub async fn store(
        &self,
        bookmarks: Vec<String>,
        batch: u64,
        rows: Vec<Row>,
    ) -> Result<(), Failure> {
        let (context, node) = (self.context.clone(), &self.context.node);
        let _turn = self.turn.lock().await;
        // The slots stay here, so that no other node takes a later batch or an erasure meanwhile.
        let places = rows.iter().filter_map(|row| node.layout().place_of_key(&row.pair.key));
        let slots = BTreeSet::from_iter(places.map(|place| place.slot));
        let _tickets =
            slots.into_iter().map(|it| node.hold_slot(it)).collect::<Result<Vec<_>, _>>()?;
        let erased_meanwhile = context.registry.erasures.watch(None);
        let checking = async move {
            check_batch(&*context.backend, &bookmarks, batch).await?;
            without_erased(&*context.backend, rows).await
        };
        let rows = self.context.runtime.spawn(checking).await??;
        node.import(&rows, &erased_meanwhile).await
    }
}

/// A call that comes late would put older rows over newer ones.
async fn check_batch(
    backend: &dyn Backend,
    bookmarks: &[String],
    batch: u64,
) -> Result<(), Failure> {
    for bytes in backend.checkpoints().get_all(bookmarks).await? {
        let bookmark = bytes.map(|bytes| PartitionBookmark::decode(&bytes)).transpose();
        let sending = bookmark.map_err(BackendError::from)?.and_then(|it| it.sending);
        if sending.is_none_or(|sending| sending.batch != batch) {
            return Err(Failure::bad_request("a later batch of the source has begun"));
        }
    }
    Ok(())
}

async fn without_erased(backend: &dyn Backend, rows: Vec<Row>) -> Result<Vec<KeyValue>, Failure> {
    let users = Vec::from_iter(rows.iter().filter_map(|row| row.user.clone()));
    let mut erased_ms = backend.topics().erased_at(&users).await?.into_iter();
    let is_kept =
        |row: &Row| row.user.is_none() || erased_ms.next().flatten() < Some(row.changed_ms);
    Ok(rows.into_iter().filter(is_kept).map(|row| row.pair).collect())
}

#[cfg(test)]
mod tests {
    use roost_embedded::open_in_memory;
    use roost_model::source::{Position, SourceId};
    use roost_model::{Layout, TopicName};

    use super::super::bookmarks::{Bookmarks, Permit};
    use super::*;

    #[tokio::test]
    async fn rows_are_refused_once_any_of_their_partitions_has_a_later_batch() {
        let backend = open_in_memory(&Layout::default());
        let source = SourceId { topic: TopicName::parse("t").unwrap(), name: "k".into() };
        let begin = async |partitions: &[i32]| {
            let share = partitions.iter().map(|&it| (it, 0)).collect();
            let ends = Vec::from_iter(partitions.iter().map(|&it| (it, Position::at(9))));
            let mut bookmarks = Bookmarks::take(&*backend, &source, &share, 1).await.unwrap();
            bookmarks.begin(&ends, 1).await.unwrap()
        };
        let is_taken =
            async |it: &Permit| check_batch(&*backend, &it.bookmarks, it.batch).await.is_ok();

        let early = begin(&[0, 1]).await;
        assert!(is_taken(&early).await);
        let late = begin(&[1]).await;
        assert_eq!([is_taken(&early).await, is_taken(&late).await], [false, true]);
    }
}
