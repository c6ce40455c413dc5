//! Under a page's `roost up` and its cache prefixes, sessions are stored and cached pages are not.

use super::page::CACHED_PAGES;
use super::shop::Shop;
use super::stack::Stack;
use super::visitor::Visitor;
use crate::support::*;

/// Each of the `paths` shows something new whenever it is rendered.
fn only_sessions_are_stored(stack: Stack, sections: &[&str], session_keys: &str, paths: &[&str]) {
    let dir = TempDir::default();
    let shop = Shop::spawn(stack, sections, &dir.path("data"), "node-1");
    let options = Options::default().set("data_dir", dir.path("data"));
    let mut up = Up::start_in(shop.with_settings_file(shop.with_flags(options)), dir);
    shop.wait_listening();

    let mut visitor = Visitor::new(up.router());
    for step in [Visitor::log_in, Visitor::log_out, Visitor::log_in, Visitor::add_item] {
        step(&mut visitor).unwrap();
    }
    let render = |up: &Up| {
        // Django's key for a page depends on the host.
        let mut wire = Wire::tcp(up.router());
        Vec::from_iter(paths.iter().map(|path| {
            wire.send(format!("GET {path} HTTP/1.1\r\nHost: shop.test\r\n\r\n")).reply().ok().text()
        }))
    };
    let cached = render(&up);
    assert_eq!(render(&up), cached);

    up.restart();
    visitor.router = up.router();
    visitor.look().unwrap();
    let stored = json_lines(&up.export());
    assert!(!stored.is_empty());
    assert!(stored.iter().all(|it| it["key"].text().starts_with(session_keys)), "{stored:?}");
    assert_contains(&project_text(stack.page()), &format!("`{session_keys}"));
    for (after, before) in render(&up).iter().zip(&cached) {
        assert_ne!(after, before, "a cached page was stored");
    }
}

#[test]
fn django_keeps_its_sessions_and_loses_its_cached_pages() {
    let sessions = ":1:django.contrib.sessions.cache";
    only_sessions_are_stored(Stack::Django, &[CACHED_PAGES], sessions, &["/front", "/fragment"]);
}

#[test]
fn php_keeps_its_sessions_and_loses_its_cached_pages() {
    only_sessions_are_stored(Stack::Php, &[CACHED_PAGES], "memc.sess.key.", &["/front"]);
}

#[test]
fn rack_keeps_its_sessions_and_loses_its_cached_pages() {
    only_sessions_are_stored(Stack::Rack, &[CACHED_PAGES], "rack:session:", &["/front"]);
}

#[test]
fn rails_keeps_its_sessions_and_loses_its_cached_fragments() {
    only_sessions_are_stored(Stack::Rails, &[], "_session_id:2::", &["/fragment"]);
}

#[test]
fn express_keeps_its_sessions_and_loses_its_cached_pages() {
    only_sessions_are_stored(Stack::Express, &[CACHED_PAGES], "", &["/front"]);
}
