//! Starting: settings, their faults, the data folder, and roles in any order.

use crate::support::*;

/// What `roost up` says as it refuses to start.
fn refusal(args: &[&str], options: Options) -> String {
    let dir = TempDir::default();
    Process::spawn(args, &options.set("data_dir", dir.path("data"))).finish().failure()
}

#[test]
fn up_prints_three_commands_that_work() {
    let dir = TempDir::default();
    let mut up = roost(&["up", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"]);
    let up = Process::start(up.current_dir(dir.path("")).env("ROOST_CLUSTER_LEASE", "10s"));
    let welcome = wait_for("the welcome", || Some(up.stdout()).filter(|t| t.contains("/bid")));
    assert_contains(&welcome, "roost-data/node-2.sock");
    let commands: Vec<&str> = welcome.lines().filter(|line| line.contains("curl ")).collect();
    let shell = |command| run_shell(command, &dir).success();
    assert_eq!(commands.len(), 3);
    assert_contains(&shell(commands[0]), r#""imported":1"#);
    assert_contains(&shell(commands[1]), r#""count":1"#);
    assert_contains(&shell(commands[1]), r#""count":2"#);
    wait_until("a bid beats the deadline", || shell(commands[2]).contains("seatbid"));
}

#[test]
fn the_readme_s_commands_work() {
    let [start, calls, test] = &blocks("README.md", "# Roost", "sh")[..] else {
        panic!("the README has a command that this test does not run")
    };
    assert_eq!(test, "scripts/test\n");
    let dir = TempDir::default();
    std::os::unix::fs::symlink(project_file("examples"), dir.path("examples")).unwrap();
    let args =
        Vec::from_iter(start.strip_prefix("cargo run --release -- ").unwrap().split_whitespace());
    let up = Process::spawn(&args, &Options::default().set("data_dir", dir.path("data")));
    let calls = calls
        .replace("127.0.0.1:8080", &up.address("/router").to_string())
        .replace("127.0.0.1:8081", &up.address("/admin").to_string());
    let call = || run_shell(&calls, &dir).success();
    assert_contains(&call(), r#""{ann}:cart":"2 apples""#);
    assert_contains(&call(), r#""count":2"#);
    wait_until("a bid beats its deadline", || call().contains("seatbid"));
}

#[test]
fn it_has_a_version_and_completions_that_bash_loads() {
    assert_eq!(run(&["--version"]).success(), format!("roost {}\n", env!("CARGO_PKG_VERSION")));
    let dir = TempDir::default();
    dir.write("completions", run(&["completions", "bash"]).success());
    let ask = ". ./completions; COMP_WORDS=(roost mas); COMP_CWORD=1; _roost roost mas roost; echo $COMPREPLY";
    let completed = Process::start(&mut shell(&format!("bash -c '{ask}'"), &dir));
    assert_eq!(completed.finish().success(), "master-sync\n");
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let dir = TempDir::default();
    let file = dir.write("roost.toml", "nodes = 4\ndata_dir = 'data'\n");
    let nodes = |flags: &[&str], options: Options| {
        let up = Process::spawn(&[&["up", "--config", &file], flags].concat(), &options);
        assert_eq!(up.socket("node-1").to_str().unwrap(), dir.path("data/node-1.sock"));
        up.ready()["nodes"].items().len()
    };
    assert_eq!(nodes(&[], Options::default()), 4);
    assert_eq!(nodes(&[], Options::default().set("nodes", 3)), 3);
    assert_eq!(nodes(&["--nodes", "1"], Options::default().set("nodes", 3)), 1);
}

#[test]
fn a_wrong_setting_is_named_with_its_place_and_nearest_spelling() {
    let dir = TempDir::default();
    let file = dir.write("roost.toml", "nodes = 2\nflush_evry = '1s'\n");
    let defaults = Options::default;
    let from_file = refusal(&["up", "--config", &file], defaults());
    for fault in [from_file, run(&["config", "check", &file]).failure()] {
        assert_contains(&fault, "roost.toml:2:1: unknown setting `flush_evry`");
        assert_contains(&fault, "did you mean `flush_every`?");
    }
    assert_contains(&refusal(&["up"], defaults().set("durabilty", "local")), "ROOST_DURABILITY");
    let fault = refusal(&["up", "--durability", "qeued"], defaults());
    assert!(fault.contains("--durability") && fault.contains("queued"), "{fault}");
    assert_contains(&run(&["up", "--flush-evry", "1s"]).stderr, "--flush-every");
    assert_contains(&refusal(&["router"], defaults()), "--redis");
    assert_contains(&refusal(&["node", "--redis", &Redis::stopped().url()], defaults()), "--name");
    assert_contains(&refusal(&["up", "--tasks", &dir.path("absent")], defaults()), "absent");
    let campaigns = dir.write("campaigns.toml", "[[campaign]]\nid = 'a'\nprise = 1\n");
    assert_contains(&refusal(&["up", "--campaigns", &campaigns], defaults()), "campaigns.toml:3");
}

#[test]
fn the_example_settings_are_valid() {
    for name in ["single-machine", "cluster"] {
        let file = format!("{}/config/{name}.toml", env!("CARGO_MANIFEST_DIR"));
        run(&["config", "check", &file]).prints("is valid");
    }
}

#[test]
fn a_second_process_cannot_take_the_data_folder_or_a_port() {
    let up = Up::start(Options::default());
    let fault = Process::spawn(&["up"], &up.options).finish().failure();
    assert!(fault.contains(&up.dir.path("data")) && fault.contains("another roost"), "{fault}");
    let router = up.router().to_string();
    assert_contains(&refusal(&["up", "--listen", &router], Options::default()), &router);
    assert_contains(&refusal(&["up", "--memcached", &router], Options::default()), &router);
    up.store("node-1").set("{ann}:k", "unharmed");
    assert_eq!(up.browser().count(), 1);
}

#[test]
fn data_is_never_opened_with_another_slot_count() {
    let mut up = Up::start(Options::default());
    up.process.terminate();
    let changed = Process::spawn(&["up"], &up.options.clone().set("cluster.slots", 32));
    changed.finish().fails_with("slots");
}

#[test]
fn roles_may_start_before_redis() {
    let mut cluster = Cluster::spawn(Redis::stopped(), &["a", "b"], Options::default());
    for process in cluster.nodes.values().chain([&cluster.router, &cluster.master_sync]) {
        process.wait_for_log("waiting for Redis");
    }
    cluster.stop_node("b");
    cluster.redis.restart();
    assert_eq!(cluster.browser().count(), 1);
}

#[test]
fn roles_may_start_in_any_order() {
    let (router, node, sync) =
        (&["router"][..], &["node", "--name", "a"][..], &["master-sync"][..]);
    for order in [[router, sync, node], [node, router, sync], [sync, node, router]] {
        let (redis, dir) = (Redis::start(), TempDir::default());
        let options = Options::default().set("redis", redis.url()).set("data_dir", dir.path("d"));
        let started = order.map(|role| {
            let process = Process::spawn(role, &options);
            if process.ready().get("admin").is_some() && order[2] != role {
                let mut admin = Client::new(process.address("/admin"));
                admin.get("/healthz").ok();
                admin.get("/readyz").failed(503, "refused");
            }
            process
        });
        let router = &started[order.iter().position(|role| *role == router).unwrap()];
        assert_eq!(Client::new(router.address("/router")).count(), 1);
        let mut admin = Client::new(router.address("/admin"));
        wait_until("the router is ready", || admin.get("/readyz").status() == 200);
    }
}

#[test]
fn a_window_may_be_longer_than_the_retention() {
    let up = Up::start(Options::default().set("topics.retention", "1h"));
    up.publish("impressions", serde_json::json!({ "user": "ann", "campaign": "c" }));
    assert_eq!(up.feature("ann", "impressions_24h")["c"], 1);
}

#[test]
fn a_second_node_of_one_name_says_why_it_gets_no_slots() {
    let cluster = Cluster::start(&["a"], Options::default());
    let elsewhere = cluster.options.clone().set("data_dir", cluster.dir.path("elsewhere"));
    let twin = Process::spawn(&["node", "--name", "a"], &elsewhere.set("cluster.lease", "1s"));
    twin.wait_for_log("another node is named a");
    assert_eq!(cluster.browser().count(), 1);
}

#[test]
fn the_demo_starts_again_on_its_own_data_and_never_on_real_data() {
    let mut up = Up::start(Options::default());
    assert!(up.process.terminate().success());
    let refusal = Process::spawn(&["up"], &up.options.clone().set("demo", true)).finish().failure();
    assert_contains(&refusal, "holds data that is not the demo's");

    let mut demo = Up::start(Options::default().set("demo", true));
    demo.restart();
    demo.admin().get("/v1/tasks/Views").ok();
}
