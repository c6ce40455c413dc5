use futures_util::future::join_all;
use roost_backend::Backend;
use roost_model::campaigns::{Book, Submitted};

use crate::data::*;

pub async fn the_book_changes_by_compare_and_set(backend: &dyn Backend) {
    let (campaigns, first, high) = (backend.campaigns(), campaign_book(7), (1 << 53) - 1);
    backend.tasks().put_catalog(0, &catalog(3)).await.unwrap();
    assert_eq!(campaigns.book_version().await, Ok(0));
    assert_eq!(campaigns.put_book(3, &first).await, Ok(false));
    assert_eq!(campaigns.book().await, Ok(Book::default()));
    let lanes: Vec<_> = (0..4).map(|_| backend.lane()).collect();
    let wins = join_all(lanes.iter().map(|lane| lane.campaigns().put_book(0, &first))).await;
    assert_eq!(wins.into_iter().filter(|won| *won == Ok(true)).count(), 1);
    assert_eq!((campaigns.book_version().await, campaigns.book().await), (Ok(7), Ok(first)));

    let emptied = Book { version: high, ..Book::default() };
    assert_eq!(campaigns.put_book(7, &emptied).await, Ok(true));
    assert_eq!((campaigns.book_version().await, campaigns.book().await), (Ok(high), Ok(emptied)));
    assert_eq!(backend.tasks().catalog().await, Ok(catalog(3)));
}

pub async fn the_largest_book_fits(backend: &dyn Backend) {
    let submitted = Some(Submitted { file: "f".into(), text: "x".repeat(16 << 20) });
    let largest = Book { submitted, ..campaign_book(1) };
    assert_eq!(backend.campaigns().put_book(0, &largest).await, Ok(true));
    assert!(backend.campaigns().book().await.unwrap() == largest);
}
