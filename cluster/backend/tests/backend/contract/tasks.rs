use futures_util::future::join_all;
use roost_backend::Backend;
use roost_model::Slot;
use roost_model::limits::{MAX_TASK_TEXT_BYTES, MAX_TASKS};
use roost_model::placement::Placements;
use roost_model::tasks::{Catalog, Submitted};

use crate::data::*;

pub async fn the_catalog_changes_by_compare_and_set(backend: &dyn Backend) {
    let (tasks, first, high) = (backend.tasks(), catalog(7), (1 << 53) - 1);
    assert_eq!(tasks.catalog_version().await, Ok(0));
    assert_eq!(tasks.put_catalog(1, &first).await, Ok(false));
    assert_eq!(tasks.catalog().await, Ok(Catalog::default()));
    let lanes: Vec<_> = (0..4).map(|_| backend.lane()).collect();
    let wins = join_all(lanes.iter().map(|lane| lane.tasks().put_catalog(0, &first))).await;
    assert_eq!(wins.into_iter().filter(|won| *won == Ok(true)).count(), 1);
    assert_eq!(tasks.put_catalog(6, &catalog(8)).await, Ok(false));
    assert_eq!((tasks.catalog_version().await, tasks.catalog().await), (Ok(7), Ok(first)));

    let emptied = Catalog { version: high, ..Catalog::default() };
    assert_eq!(tasks.put_catalog(7, &emptied).await, Ok(true));
    assert_eq!((tasks.catalog_version().await, tasks.catalog().await), (Ok(high), Ok(emptied)));
    assert_eq!(backend.control().table_version().await, Ok(0));
}

pub async fn placements_change_apart_from_the_catalog(backend: &dyn Backend) {
    let (tasks, first) = (backend.tasks(), Placements { version: 4, ..Placements::default() });
    tasks.put_catalog(0, &catalog(7)).await.unwrap();
    assert_eq!(tasks.placements().await, Ok(Placements::default()));
    assert_eq!(tasks.put_placements(7, &first).await, Ok(false));
    assert_eq!(tasks.put_placements(0, &first).await, Ok(true));
    assert_eq!((tasks.placements_version().await, tasks.placements().await), (Ok(4), Ok(first)));
    assert_eq!(tasks.catalog().await, Ok(catalog(7)));
}

pub async fn the_largest_catalog_fits(backend: &dyn Backend) {
    let task = Submitted { text: "x".repeat(MAX_TASK_TEXT_BYTES), ..catalog(1).tasks.remove(0) };
    let largest = Catalog { version: 1, tasks: vec![task; MAX_TASKS], ..Catalog::default() };
    assert_eq!(backend.tasks().put_catalog(0, &largest).await, Ok(true));
    assert!(backend.tasks().catalog().await.unwrap() == largest);
}

pub async fn progress_only_grows(backend: &dyn Backend) {
    let (tasks, now) = (backend.tasks(), 1_700_000_000_000);
    let marks = |pairs: &[(u16, i64)]| Vec::from_iter(pairs.iter().map(|&(n, at)| (Slot(n), at)));
    tasks.raise_progress("a", &[]).await.unwrap();
    assert_eq!(tasks.progress("a").await, Ok(Vec::new()));
    let first = marks(&[(7, now), (2, -5), (0, i64::MIN), (7, now - 1), (3, 0), (4, 9)]);
    tasks.raise_progress("a", &first).await.unwrap();
    let kept = marks(&[(0, i64::MIN), (2, -5), (3, 0), (4, 9), (7, now)]);
    assert_eq!(tasks.progress("a").await, Ok(kept));
    let second = marks(&[(0, i64::MAX), (2, -4), (3, -1), (4, 10), (7, 9)]);
    tasks.raise_progress("a", &second).await.unwrap();
    let kept = marks(&[(0, i64::MAX), (2, -4), (3, 0), (4, 10), (7, now)]);
    assert_eq!(tasks.progress("a").await, Ok(kept));
}

pub async fn forgetting_progress_spares_other_tasks(backend: &dyn Backend) {
    let (tasks, others) = (backend.tasks(), ["", "A", "ab", "a:1", "{é} *\n"]);
    let many = Vec::from_iter((0..9000).map(|n| (Slot(n), i64::from(n))));
    for name in others {
        tasks.raise_progress(name, &[(Slot(1), 5)]).await.unwrap();
    }
    tasks.raise_progress("a", &many).await.unwrap();
    assert_eq!(tasks.progress("a").await, Ok(many));
    for _ in 0..2 {
        tasks.forget_progress("a").await.unwrap();
    }
    tasks.raise_progress("a", &[(Slot(3), 1)]).await.unwrap();
    assert_eq!(tasks.progress("a").await, Ok(vec![(Slot(3), 1)]));
    for name in others {
        assert_eq!(tasks.progress(name).await, Ok(vec![(Slot(1), 5)]), "{name:?}");
    }
}
