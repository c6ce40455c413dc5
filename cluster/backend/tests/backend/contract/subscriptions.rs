use futures_util::future::join_all;
use roost_backend::{Backend, CursorChanges, Part};

fn changes(version: u64, is_whole: bool, parts: &[Part]) -> CursorChanges {
    CursorChanges { version, is_whole, parts: parts.to_vec() }
}

pub async fn one_writer_of_cursors_wins(backend: &dyn Backend) {
    let (lanes, parts) = ([(); 4].map(|()| backend.lane()), [(0, vec![1])]);
    let wins = join_all(lanes.iter().map(|lane| lane.subscriptions().put_cursors(9, 0, 5, &parts)));
    assert_eq!(wins.await.into_iter().filter(|won| *won == Ok(true)).count(), 1);
    let stored = backend.subscriptions();
    assert_eq!(stored.put_cursors(9, 4, 6, &[(0, vec![2])]).await, Ok(false));
    assert_eq!(stored.cursors(9, 0).await, Ok(changes(5, true, &parts)));
    assert_eq!(stored.cursors(u64::MAX, 0).await, Ok(changes(0, true, &[])));
}

pub async fn only_changed_cursors_are_read(backend: &dyn Backend) {
    let (stored, high) = (backend.subscriptions(), (1 << 53) - 1);
    let many = Vec::from_iter((0..3000).map(|part| (part, vec![0, 0xff])));
    let few = [(2, vec![]), (u16::MAX, vec![3])];
    assert_eq!(stored.put_cursors(1, 0, high - 1, &many).await, Ok(true));
    assert_eq!(stored.cursors(1, 0).await, Ok(changes(high - 1, true, &many)));
    assert_eq!(stored.put_cursors(1, high - 1, high, &few).await, Ok(true));
    assert_eq!(stored.cursors(1, high - 1).await, Ok(changes(high, false, &few)));
    assert_eq!(stored.cursors(1, high).await, Ok(changes(high, false, &[])));
}

pub async fn cursors_that_were_lost_are_read_whole(backend: &dyn Backend) {
    let (stored, parts) = (backend.subscriptions(), [(1, vec![1])]);
    stored.put_cursors(1, 0, 5, &[(0, vec![0])]).await.unwrap();
    stored.forget_cursors(1).await.unwrap();
    assert_eq!(stored.put_cursors(1, 5, 6, &parts).await, Ok(false));
    assert_eq!(stored.cursors(1, 5).await, Ok(changes(0, true, &[])));
    stored.put_cursors(1, 0, 8, &parts).await.unwrap();
    for since in [5, 9] {
        assert_eq!(stored.cursors(1, since).await, Ok(changes(8, true, &parts)));
    }
}
