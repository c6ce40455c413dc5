use futures_util::future::join_all;
use roost_backend::BackendError::Deposed;
use roost_backend::{Backend, Leadership};
use roost_model::FlushReport;

use crate::data::*;

pub async fn one_contender_seizes_the_lead(backend: &dyn Backend) {
    let (control, vacant, term) = (backend.control(), Leadership::default(), (1 << 53) - 2);
    assert_eq!(control.leadership().await, Ok(vacant));
    assert_eq!(control.renew_leadership(0).await, Err(Deposed));
    let lanes: Vec<_> = (0..4).map(|_| backend.lane()).collect();
    let wins = join_all(lanes.iter().map(|lane| lane.control().seize(vacant, term))).await;
    assert_eq!(wins.into_iter().filter(|won| won.clone().unwrap()).count(), 1);

    control.renew_leadership(term).await.unwrap();
    assert_eq!(control.seize(Leadership { term, beat: 1 }, term + 1).await, Ok(false));
    assert_eq!(control.seize(Leadership { term, beat: 2 }, term).await, Ok(false));
    assert_eq!(control.seize(Leadership { term, beat: 2 }, term + 1).await, Ok(true));
    assert_eq!(control.renew_leadership(term).await, Err(Deposed));
    control.resign(term).await.unwrap();
    assert_eq!(control.leadership().await, Ok(Leadership { term: term + 1, beat: 1 }));
    control.resign(term + 1).await.unwrap();
    assert_eq!(control.renew_leadership(term + 1).await, Err(Deposed));
    assert_eq!(control.leadership().await, Ok(Leadership { term: term + 1, beat: 0 }));
}

pub async fn the_table_changes_by_compare_and_set(backend: &dyn Backend) {
    let (control, high) = (backend.control(), (1 << 53) - 1);
    assert_eq!((control.table_version().await, control.table().await), (Ok(0), Ok(None)));
    control.seize(Leadership::default(), 2).await.unwrap();
    assert_eq!(control.put_table(1, 0, &table(7)).await, Err(Deposed));
    assert_eq!(control.put_table(3, 0, &table(7)).await, Err(Deposed));
    assert_eq!(control.put_table(2, 0, &table(7)).await, Ok(true));
    assert_eq!(control.put_table(2, 0, &table(8)).await, Ok(false));
    assert_eq!(control.table().await, Ok(Some(table(7))));
    assert_eq!(control.put_table(2, 7, &table(high)).await, Ok(true));
    assert_eq!(control.table_version().await, Ok(high));
}

pub async fn lanes_share_their_data(backend: &dyn Backend) {
    let (lane, report) = (backend.lane(), FlushReport { number: 3, ..FlushReport::default() });
    assert_eq!((lane.cluster(), &lane.cluster().layout), (backend.cluster(), &layout()));
    assert_eq!(lane.control().flush_report().await, Ok(None));
    backend.control().put_flush_report(&report).await.unwrap();
    assert_eq!(lane.control().flush_report().await, Ok(Some(report)));
}
