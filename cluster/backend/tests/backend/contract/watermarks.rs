use roost_backend::Backend;
use roost_model::Slot;

pub async fn watermarks_only_rise(backend: &dyn Backend) {
    let (stored, now) = (backend.watermarks(), 1_700_000_000_000);
    let by_slot = |pairs: &[(u16, i64)]| Vec::from_iter(pairs.iter().map(|&(n, at)| (Slot(n), at)));
    stored.raise("a", &[]).await.unwrap();
    assert_eq!(stored.get("a").await, Ok(Vec::new()));
    let first = by_slot(&[(7, now), (2, -5), (0, i64::MIN), (7, now - 1), (3, 0), (4, 9)]);
    stored.raise("a", &first).await.unwrap();
    let kept = by_slot(&[(0, i64::MIN), (2, -5), (3, 0), (4, 9), (7, now)]);
    assert_eq!(stored.get("a").await, Ok(kept));
    let second = by_slot(&[(0, i64::MAX), (2, -4), (3, -1), (4, 10), (7, 9)]);
    stored.raise("a", &second).await.unwrap();
    let kept = by_slot(&[(0, i64::MAX), (2, -4), (3, 0), (4, 10), (7, now)]);
    assert_eq!(stored.get("a").await, Ok(kept));
}

pub async fn forgetting_watermarks_spares_other_tasks(backend: &dyn Backend) {
    let (stored, others) = (backend.watermarks(), ["", "A", "ab", "a:1", "{é} *\n"]);
    let many = Vec::from_iter((0..9000).map(|n| (Slot(n), i64::from(n))));
    for name in others {
        stored.raise(name, &[(Slot(1), 5)]).await.unwrap();
    }
    stored.raise("a", &many).await.unwrap();
    assert_eq!(stored.get("a").await, Ok(many));
    for _ in 0..2 {
        stored.forget("a").await.unwrap();
    }
    stored.raise("a", &[(Slot(3), 1)]).await.unwrap();
    assert_eq!(stored.get("a").await, Ok(vec![(Slot(3), 1)]));
    for name in others {
        assert_eq!(stored.get(name).await, Ok(vec![(Slot(1), 5)]), "{name:?}");
    }
}
