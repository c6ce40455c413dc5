//! Edits and watches, which are the same on every backend.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use roost_backend::{Backend, Document};
use roost_bidder::book::Book;
use roost_embedded::open_in_memory;
use roost_failure::Failure;
use roost_model::SystemClock;

use crate::data::*;

fn book_on(backend: &dyn Backend) -> Document<Book> {
    Document::new(backend.lane(), Arc::new(SystemClock))
}

/// Pauses a campaign unless two are paused, and lets rivals read the same version meanwhile.
async fn pause(backend: &dyn Backend, id: &str) -> Result<u64, Failure> {
    let change = |mut book: Book| async move {
        tokio::task::yield_now().await;
        book.paused.push(id.into());
        if book.paused.len() > 2 { Err(Failure::conflict("too many")) } else { Ok(book) }
    };
    Ok(book_on(backend).edit_async(change).await?.after.version)
}

#[tokio::test]
async fn rival_edits_are_each_checked_against_the_version_that_they_replace() {
    let backend = open_in_memory(&layout());
    let edits = join_all(["a", "b", "c"].map(|id| pause(&*backend, id))).await;
    let book = stored::<Book>(&*backend).await;
    assert_eq!(book.paused.len(), 2);
    assert_eq!(edits.iter().flatten().max(), Some(&book.version));
    let failures = Vec::from_iter(edits.into_iter().filter_map(Result::err));
    assert_eq!(failures, [Failure::conflict("too many")]);
}

#[tokio::test]
async fn a_watch_sees_each_edit_and_one_that_changes_nothing_is_not_stored() {
    let backend = open_in_memory(&layout());
    let book = book_on(&*backend);
    let mut watch = book.watch(Duration::ZERO);
    assert_eq!(watch.next().await.version, 0);
    let version = pause(&*backend, "a").await.unwrap();
    assert_eq!((book.cached().version, watch.next().await.version), (0, version));
    book.edit(|_| Ok::<_, Failure>(())).await.unwrap();
    assert_eq!(watch.next().await.version, version);
}
