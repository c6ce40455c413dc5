use roost_backend::{Backend, CheckpointWrite};
use roost_model::{Holds, Slot, Stored, TopicName};

fn write(key: &str, rank: u64, bytes: &[u8]) -> CheckpointWrite {
    CheckpointWrite { key: key.into(), bytes: bytes.into(), rank }
}

pub async fn a_former_owner_writes_no_part_of_a_checkpoint(backend: &dyn Backend) {
    let (stored, epoch) = (backend.checkpoints(), 1_700_000_000_000);
    let keys = ["a", "b", "c"].map(String::from);
    assert_eq!(stored.put(&[write("a", epoch, b"\0\xff"), write("b", epoch, b"")]).await, Ok(true));
    let late = [write("c", epoch - 1, b"late"), write("b", epoch - 1, b"late")];
    assert_eq!(stored.put(&late).await, Ok(false));
    assert_eq!(stored.get(&keys).await, Ok(vec![Some(b"\0\xff".into()), Some(vec![]), None]));

    assert_eq!(stored.put(&[write("a", epoch, b"again")]).await, Ok(true));
    stored.remove(&keys[1..]).await.unwrap();
    assert_eq!(stored.get(&keys).await, Ok(vec![Some(b"again".into()), None, None]));
    assert_eq!(stored.put(&late).await, Ok(true));
    assert_eq!(stored.get(&[]).await, Ok(Vec::new()));
}

pub async fn holds_come_by_slot(backend: &dyn Backend) {
    let own = Holds([(TopicName::parse("views").unwrap(), 7)].into());
    let written = [write(&Holds::key(Slot(299)), 1, &own.encode())];
    backend.checkpoints().put(&written).await.unwrap();
    let mut all = backend.checkpoints().holds(300).await.unwrap();
    assert_eq!(all.pop(), Some(own));
    assert_eq!(all, vec![Holds::default(); 299]);
}
