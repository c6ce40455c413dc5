//! Servers that would lose acknowledged writes.

use roost_redis::{RedisOptions, open_redis};

use crate::data::*;
use crate::servers::*;

#[tokio::test]
async fn the_lines_of_a_refusal_fix_the_server() {
    let cases = [
        ("", "appendonly is no and appendfsync is everysec"),
        ("appendonly yes", "appendfsync is everysec"),
        (&format!("{DURABLE}\nno-appendfsync-on-rewrite yes"), "no-appendfsync-on-rewrite is yes"),
        (&format!("{DURABLE}\nmaxmemory-policy allkeys-lfu"), "allkeys-lfu"),
    ];
    for (config, cause) in cases {
        let server = Server::start(config).await;
        let refusal = open_redis(&careful(&server.url()), &layout()).await;
        assert_misconfigured(refusal.clone(), cause);
        assert_eq!(server.ask::<u64>("DBSIZE"), 0);

        let message = refusal.err().unwrap().to_string();
        let lines = message.lines().filter_map(|line| line.strip_prefix("  "));
        let (commands, file): (Vec<_>, Vec<_>) = lines.partition(|it| it.starts_with("CONFIG"));
        commands.iter().for_each(|command| server.run(command));
        open(&careful(&server.url())).await;
        let restarted = Server::start(&format!("{config}\n{}", file.join("\n"))).await;
        open(&careful(&restarted.url())).await;
    }
}

#[tokio::test]
async fn a_separate_master_is_checked_too() {
    let (queue, master) = (Server::start(DURABLE).await, Server::start("appendonly yes").await);
    let both = RedisOptions { master_url: Some(master.url()), ..careful(&queue.url()) };
    assert_cannot_open(&both, &master.address()).await;
}

#[tokio::test]
async fn a_managed_server_needs_no_role_and_is_trusted_only_on_request() {
    let server = Server::start("rename-command ROLE \"\"\nrename-command CONFIG \"\"").await;
    let careful = careful(&server.url());
    assert_cannot_open(&careful, "backend.check_durability = false").await;
    let backend = open(&RedisOptions { checks_durability: false, ..careful }).await;
    assert_eq!(backend.queue().ship(&one_key(1)).await, TAKEN);
}

#[tokio::test]
async fn the_documented_rights_allow_the_check() {
    let (server, options) = with_documented_acl().await;
    server.run("CONFIG SET appendonly yes appendfsync always");
    open(&careful(&options.queue_url)).await;
}

#[tokio::test]
async fn a_server_is_checked_again_after_a_restart_and_while_in_use() {
    let mut server = Server::start("appendonly yes").await;
    server.run("CONFIG SET appendfsync always");
    let backend = open(&careful(&server.url())).await;
    backend.queue().ship(&one_key(1)).await.unwrap();
    server.restart().await;
    until_refused_unused(&*backend, 2, "appendfsync is everysec").await;
    server.run("CONFIG SET appendfsync always");
    until_shipped(&*backend, 2).await;

    server.run("CONFIG SET maxmemory-policy allkeys-lru");
    // Writes may be taken until the next check.
    let ship = async || backend.queue().ship(&one_key(1)).await;
    let is_refused = async || ship().await.is_err_and(|it| it.to_string().contains("allkeys-lru"));
    until("the policy is refused", is_refused).await;
}
