//! Ten times the memory cap, in plain keys and in cache keys.

use crate::support::*;

const CAP_BYTES: usize = 16 << 20;
const PAGE_BYTES: usize = 50_000;
const PAGES: usize = 10 * CAP_BYTES / PAGE_BYTES;

fn page(number: usize) -> String {
    format!("{number:10}").repeat(PAGE_BYTES / 10)
}

fn options() -> Options {
    Options::default().set("memory", CAP_BYTES).set("nodes", 1).set("store.flush_all", true)
}

#[test]
fn plain_keys_all_read_back_until_they_are_flushed() {
    let (_redis, up) = Up::on_redis(options());
    let mut store = up.store("node-1");
    (0..PAGES).for_each(|number| store.set(&format!("page:{number}"), page(number)));
    assert!((0..PAGES).all(|number| store.get(&format!("page:{number}")) == Some(page(number))));
    assert!(store.stat("bytes") <= CAP_BYTES as u64 && store.stat("evictions") == 0);
    assert_eq!(store.ask("flush_all"), "OK");
    assert_eq!((up.export(), store.get("page:0")), (String::new(), None));
}

#[test]
fn cache_keys_make_no_write_fail_and_evict_no_user() {
    let up = Up::start(options().set("cluster.cache_key_prefixes", "page:"));
    let mut store = up.store("node-1");
    for number in 0..PAGES {
        store.set(&format!("page:{number}"), page(number));
        store.set(&format!("cart:{number}"), "tea");
    }
    assert!(store.stat("bytes") <= CAP_BYTES as u64 && store.stat("evictions") > 0);
    assert_eq!((store.stat("roost_evicted_users"), store.get("page:0")), (0, None));
    assert_eq!(up.export().lines().count(), PAGES);
}
