use std::time::Duration;

use futures_util::future::join_all;
use roost_model::Layout;
use roost_redis::{RedisOptions, open_redis};

use crate::contract::run_all;
use crate::data::*;
use crate::servers::*;

#[tokio::test]
async fn processes_that_start_together_agree_on_the_cluster() {
    let server = Server::start("").await;
    let backends = join_all((0..8).map(|_| server.open())).await;
    assert!(backends.iter().all(|backend| backend.cluster() == backends[0].cluster()));
    let other = open_redis(&options(&server.url()), &Layout { slots: 9, ..layout() }).await;
    assert_misconfigured(other, "`cluster.slots` is 9, but the cluster was created with 8");
}

#[test]
fn the_backend_outlives_the_runtime_that_opened_or_used_it() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let server = runtime().block_on(Server::start(""));
    let backend = runtime().block_on(server.open());
    for number in 1..=2 {
        assert_eq!(runtime().block_on(backend.queue().ship(&one_key(number))), TAKEN);
    }
}

#[tokio::test]
async fn key_prefixes_do_not_see_each_other() {
    let server = Server::start("").await;
    let first = server.open().await;
    let second =
        open(&RedisOptions { key_prefix: "roost:b".into(), ..options(&server.url()) }).await;
    first.queue().ship(&one_key(1)).await.unwrap();
    assert_eq!(second.queue().depth().await, Ok(0));
    assert_ne!(first.cluster().secret, second.cluster().secret);
}

#[tokio::test]
async fn the_contract_holds_on_unix_sockets_with_a_separate_master() {
    let (queue, master) = (Server::start("").await, Server::start("requirepass sesame").await);
    let master_url = Some(format!("redis+unix://{}?password=sesame", master.socket().display()));
    let queue_url = format!("unix://{}", queue.socket().display());
    run_all(&RedisOptions { master_url, ..options(&queue_url) }).await;
    for (server, tag) in [(queue, ":{q"), (master, ":{m")] {
        let keys: Vec<String> = server.ask("KEYS *");
        assert!(!keys.is_empty() && keys.iter().all(|key| key.contains(tag)), "{keys:?}");
    }
}

#[tokio::test]
async fn a_newer_format_on_either_server_is_left_untouched() {
    let (queue, master) = (Server::start("").await, Server::start("").await);
    let options = RedisOptions { master_url: Some(master.url()), ..options(&queue.url()) };
    for (newer, other, state) in [(&queue, &master, "{q0}"), (&master, &queue, "{m0}")] {
        newer.run(&format!("HSET roost:{state}:state format 99"));
        assert_cannot_open(&options, "format 99").await;
        assert_eq!(newer.ask::<u64>(&format!("HLEN roost:{state}:state")), 1);
        assert_eq!(other.ask::<u64>("DBSIZE"), 0);
        newer.run("FLUSHALL");
    }
}

#[tokio::test]
async fn a_wrong_login_is_misconfigured() {
    let users = "user few on >sesame ~* +@all -hdel\nuser other on >sesame ~other:* +@all";
    let locked = Server::start(&format!("requirepass sesame\n{users}")).await;
    let unlocked = Server::start("").await;
    let without_auth = Server::start("rename-command AUTH \"\"").await;
    let cases = [
        (&locked, "", "", "needs a password"),
        (&locked, "", "/1", "needs a password"),
        (&locked, ":sesame2@", "", "refused the user or password"),
        (&locked, "nobody:sesame@", "", "refused the user or password"),
        (&locked, "few:sesame@", "", "command"),
        (&locked, "other:sesame@", "", "NOPERM"),
        (&locked, ":sesame@", "/99", "out of range"),
        (&unlocked, ":sesame@", "", "refused the user or password"),
        (&without_auth, ":sesame@", "", "unknown command"),
    ];
    for (server, login, path, words) in cases {
        let url = format!("redis://{login}{}{path}", server.address());
        let outcome = open_redis(&options(&url), &layout()).await;
        assert_misconfigured(outcome.clone(), words);
        assert_misconfigured(outcome, &server.address());
    }
    open(&options(&format!("redis://:sesame@{}", locked.address()))).await;
}

#[tokio::test]
async fn wrong_settings_are_named() {
    let server = Server::start("").await;
    let good = || options(&server.url());
    let cases = [
        (options("redis://ann:sesame"), "`redis` is wrong"),
        (RedisOptions { master_url: Some("sesame".into()), ..good() }, "`master_redis` is wrong"),
        (RedisOptions { key_prefix: "a{b}".into(), ..good() }, "`backend.key_prefix`"),
        (RedisOptions { timeout: Duration::ZERO, ..good() }, "`backend.timeout`"),
        (RedisOptions { ca_file: Some("ca.pem".into()), ..good() }, "no URL starts with rediss"),
        (options(&format!("redis+cluster://{}", server.address())), "cluster support disabled"),
        (options(&format!("redis+sentinel://{}/m", server.address())), "unknown command"),
    ];
    for (options, words) in cases {
        assert_cannot_open(&options, words).await;
    }
}

#[tokio::test]
async fn a_policy_that_evicts_our_keys_is_refused_even_without_config() {
    let evicting = Server::start("maxmemory-policy allkeys-lru\nrename-command CONFIG \"\"").await;
    let safe = Server::start("maxmemory-policy volatile-lru").await;
    let both = RedisOptions { master_url: Some(evicting.url()), ..options(&safe.url()) };
    assert_cannot_open(&both, "allkeys-lru").await;
    safe.open().await;
}

#[tokio::test]
async fn a_server_without_an_append_only_file_gets_one_warning() {
    for (config, warnings) in [("appendonly no", 1), ("appendonly yes", 0)] {
        let (server, log) = (Server::start(config).await, tempfile::NamedTempFile::new().unwrap());
        let subscriber = tracing_subscriber::fmt().with_writer(log.reopen().unwrap()).finish();
        // With one subscriber, tracing would cache the lack of interest of another test's thread.
        let _second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
        let _logging = tracing::subscriber::set_default(subscriber);
        server.open().await.lane().queue().depth().await.unwrap();
        let text = std::fs::read_to_string(log.path()).unwrap();
        assert_eq!(text.matches("appendonly is off").count(), warnings);
    }
}
