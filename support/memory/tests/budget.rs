//! Metering and the choice of the task to stop, with the allocator in place.

use std::alloc::System;
use std::hint::black_box;

use roost_memory::{Budget, Counting, metered, must_stop, unmetered};

#[global_allocator]
static ALLOCATOR: Counting<System> = Counting(System);

#[test]
fn only_what_metered_work_keeps_counts_and_until_its_charge_goes() {
    let budget = Budget::new(1 << 20);
    let charge = budget.open_account().charge();
    let block = |bytes| black_box(vec![0_u8; bytes]);
    let _kept = metered(Some(charge.clone()), || {
        drop(block(9000));
        let mut grown = block(16);
        grown.reserve_exact(1584);
        (grown, unmetered(|pause| (block(5000), pause.resume(|| block(320)), block(7000))))
    });
    assert_eq!(budget.used(), 1600 + 320);
    drop(charge);
    assert_eq!(budget.used(), 0);
}

#[test]
fn work_learns_that_it_must_stop_as_it_passes_the_budget() {
    let charge = Budget::new(1 << 20).open_account().charge();
    let blocks = metered(Some(charge), || {
        Vec::from_iter(
            (0..100).map_while(|_| (!must_stop()).then(|| black_box(vec![0_u8; 100_000]))),
        )
    });
    assert_eq!((blocks.len(), must_stop()), (11, false));
}

#[test]
fn the_task_that_has_grown_stops_and_no_other() {
    let budget = Budget::new(1000);
    let [large, growing, small] = [(); 3].map(|()| budget.open_account().charge());
    large.set(600);
    growing.set(100);
    budget.age();
    budget.age();
    growing.set(390);
    small.set(20);
    small.set(30);
    assert_eq!([large, growing, small].map(|it| it.check().is_ok()), [true, false, true]);
}
