use futures_util::future::join_all;
use roost_backend::Backend;
use roost_bidder::book::{Book, MAX_TEXT_BYTES, Submitted};
use roost_model::Versioned;
use roost_model::directory::Directory;
use roost_streams_model::placement::Placements;
use roost_streams_model::tasks::Catalog;

use crate::data::*;

pub async fn a_document_changes_by_compare_and_set(backend: &dyn Backend) {
    let (first, high) = (catalog(7), (1 << 53) - 1);
    let current = async || (backend.documents().version(Catalog::KEY).await, stored(backend).await);
    assert_eq!(put(backend, 1, &first).await, Ok(false));
    assert_eq!(current().await, (Ok(0), Catalog::default()));
    let lanes: Vec<_> = (0..4).map(|_| backend.lane()).collect();
    let wins = join_all(lanes.iter().map(|lane| put(&**lane, 0, &first))).await;
    assert_eq!(wins.into_iter().filter(|won| *won == Ok(true)).count(), 1);
    assert_eq!(put(backend, 6, &catalog(8)).await, Ok(false));
    assert_eq!(current().await, (Ok(7), first));

    let emptied = Catalog { version: high, ..Catalog::default() };
    assert_eq!(put(backend, 7, &emptied).await, Ok(true));
    assert_eq!(current().await, (Ok(high), emptied));
    assert_eq!(backend.control().table_version().await, Ok(0));
}

pub async fn documents_change_apart(backend: &dyn Backend) {
    let (documents, keys) =
        (backend.documents(), [Catalog::KEY, Placements::KEY, Book::KEY, Directory::KEY]);
    for (version, key) in (1..).zip(keys) {
        assert_eq!(documents.put(key, 0, version, key.name.into()).await, Ok(true));
    }
    for (version, key) in (1..).zip(keys) {
        assert_eq!(documents.version(key).await, Ok(version));
        assert_eq!(documents.get(key).await, Ok(Some(key.name.into())));
    }
}

/// The largest catalog is as large.
pub async fn the_largest_book_fits(backend: &dyn Backend) {
    let submitted = Some(Submitted { file: "f".into(), text: "x".repeat(MAX_TEXT_BYTES) });
    let largest = Book { submitted, ..campaign_book(1) };
    assert_eq!(put(backend, 0, &largest).await, Ok(true));
    assert!(stored::<Book>(backend).await == largest);
}
