#![allow(clippy::unwrap_used)]

use std::path::Path;
use std::time::Duration;

use roost_config::{Durability, KafkaTopic, SameSite, Settings, Sources, Start};

/// Loads `toml` from a file. In an error, the file is named without its folder.
fn load(
    toml: &str,
    environment: &[(&str, &str)],
    flags: &[(&'static str, &str)],
) -> Result<Settings, String> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("r.toml");
    std::fs::write(&file, toml).unwrap();
    let sources = Sources {
        file: Some(file),
        environment: environment.iter().map(|&(name, it)| (name.into(), it.into())).collect(),
        flags: flags.iter().map(|&(key, value)| (key, value.into())).collect(),
    };
    let prefix = format!("{}/", folder.path().display());
    Settings::load(&sources).map_err(|error| error.to_string().replace(&prefix, ""))
}

fn check_faults(cases: &[(&str, &str)]) {
    for (toml, expected) in cases {
        let error = load(toml, &[], &[]).unwrap_err();
        assert!(error.contains(expected) && error.lines().count() == 1, "{toml}: {error}");
    }
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let settings = load(
        "nodes = 3\nthreads = 3\nname = 'file'",
        &[("ROOST_NODES", "4"), ("ROOST_THREADS", "4"), ("ROOST_NAME", ""), ("HOME", "/")],
        &[("nodes", "5")],
    )
    .unwrap();
    assert_eq!((settings.nodes, settings.threads), (5, Some(4)));
    assert_eq!(settings.name.as_deref(), Some("file"));
}

#[test]
fn values_are_read_in_their_usual_spellings() {
    let toml = "\u{feff}memory = '1.5 GiB'\r\nlisten = '[::1]:0'\ndurability = 'Local'\n\
        cookie = { same_site = 'None', secure = true, lifetime = 0 }\n\
        identity.header = 'X-User'\nbidder.public_url = 'https://bid.example/rtb/'\n\
        [limits]\nconnections = 20_000\nbody_bytes = '2MB'\nheader_bytes = 0x4000";
    let variables = [("ROOST_TOPICS_PUBLIC", "views, likes"), ("ROOST_JSON", "1")];
    let settings = load(toml, &variables, &[("flush_every", "1m 30s")]).unwrap();
    assert_eq!((settings.memory, settings.durability), (Some(3 << 29), Durability::Local));
    assert_eq!(settings.cookie.same_site, SameSite::None);
    assert_eq!(settings.cookie.lifetime, Duration::ZERO);
    assert_eq!(settings.identity.header.unwrap(), "x-user");
    assert_eq!(settings.bidder.public_url.unwrap(), "https://bid.example/rtb");
    let limits = settings.limits;
    assert_eq!((limits.connections, limits.body_bytes), (20_000, 2_000_000));
    assert_eq!(limits.header_bytes, 16384);
    assert_eq!(settings.topics.public, ["views", "likes"]);
    assert_eq!((settings.json, settings.flush_every), (true, Duration::from_secs(90)));
}

#[test]
fn paths_are_relative_to_the_file_that_a_variable_names() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("r.toml");
    let toml = "tasks = 't'\napp = 'unix:a.sock'\ndata_dir = '/d'\nflow.folder = 'f'";
    std::fs::write(&file, toml).unwrap();
    let mut sources = Sources {
        file: None,
        environment: vec![("ROOST_CONFIG".into(), file.display().to_string())],
        flags: vec![("campaigns", "c.toml".into())],
    };
    let settings = Settings::load(&sources).unwrap();
    assert_eq!(settings.tasks.unwrap(), folder.path().join("t"));
    assert_eq!(settings.flow.folder.unwrap(), folder.path().join("f"));
    assert_eq!(settings.app, [format!("unix:{}/a.sock", folder.path().display())]);
    assert_eq!(settings.data_dir, Path::new("/d"));
    assert_eq!(settings.campaigns.unwrap(), Path::new("c.toml"));

    sources.file = Some(folder.path().join("absent.toml"));
    let error = Settings::load(&sources).unwrap_err().to_string();
    assert!(error.contains("absent.toml: cannot be read"), "{error}");
}

#[test]
fn all_faults_are_reported_with_their_places() {
    let error = load(
        "flush_evry = '1s'\n\n[cluster]\nlease = 2",
        &[("ROOST_COOKIE_SAMESITE", "lax"), ("ROOST_SLOTS", "8"), ("ROOST_CONFIG_FILE", "a")],
        &[("durability", "qeued"), ("flush_every", "0")],
    );
    let expected = [
        "r.toml:1:1: unknown setting `flush_evry`; did you mean `flush_every`?",
        "r.toml:4:9: `cluster.lease` needs a unit, as in \"2s\" or \"2ms\"",
        "ROOST_COOKIE_SAMESITE: unknown setting; did you mean ROOST_COOKIE_SAME_SITE?",
        "ROOST_SLOTS: unknown setting; did you mean ROOST_CLUSTER_SLOTS?",
        "ROOST_CONFIG_FILE: unknown setting; did you mean ROOST_CONFIG?",
        "--durability: `durability` must be one of queued, local, not \"qeued\"; \
         did you mean `queued`?",
        "--flush-every: `flush_every` must be at least 1ms, not \"0\"",
    ];
    assert_eq!(error.unwrap_err(), expected.join("\n"));
}

#[test]
fn unknown_keys_get_the_nearest_spelling() {
    check_faults(&[
        ("flush-every = '1s'", "`flush_every`?"),
        ("flush_interval = '1s'", "unknown setting `flush_interval`"),
        ("redis_url = 'redis://h'", "`redis`?"),
        ("slots = 8", "`slots` under [cluster]?"),
        ("[cookies]\nname = 'a'", "`name` under [cookie]?"),
        ("[cookie]\nsecur = true", "`cookie.secure`?"),
        ("[limits]\nflush_every = '1s'", "`flush_every`, above the first section?"),
        ("[store]\nmemory = '1GB'", "`memory`, above the first section?"),
        ("[flow]\nmemroy = '1GB'", "`flow.memory`?"),
        ("[zebra]", "docs/settings.md lists them all"),
        ("cookie = 'a'", "write [cookie]"),
        ("[redis]\nurl = 'a'", "`redis` takes a value"),
        ("nodes = 1\nnodes = 2", "r.toml:2:1: invalid TOML"),
    ]);
}

#[test]
fn wrong_values_say_what_is_wanted() {
    check_faults(&[
        ("listen = 8080", "must be host:port"),
        ("admin = '::1:80'", "must be host:port"),
        ("app = 'http://localhost:3000'", "host:port or unix:PATH"),
        ("name = 'a b'", "1 to 100 letters"),
        ("nodes = 1025", "from 0 to 1024"),
        ("nodes = [1]", "not a list"),
        ("data_dir = ''", "must not be empty"),
        ("log = 'warning'", "did you mean `warn`?"),
        ("json = 'ture'", "did you mean `true`?"),
        ("memory = 512", "at least 16MiB"),
        ("memory = '512M'", "a size such as"),
        ("flush_every = '5M'", "minutes (m)"),
        ("flush_every = '9999999years'", "at most"),
        ("cluster.lease = '199ms'", "at least 200ms"),
        ("cluster.slots = 16385", "from 1 to 16384"),
        ("flow.memory = '1MB'", "at least 1MiB"),
        ("flow.udf_memory = '3MiB'", "at least 4MiB"),
        ("flow.threads = 0", "from 1 to 1024"),
        ("flow.udf_time = 0", "at least 1ms"),
        ("backend.key_prefix = '{a}'", "braces"),
        ("cookie.domain = 'a; Secure'", "a domain"),
        ("identity.cookie = 'a=b'", "ASCII name without"),
        ("identity.header = 'X-Roost-User'", "must not start with x-roost-"),
        ("topics.public = ['a', 'b c']", "has an entry that must be"),
        ("bidder.public_url = 'bid.example'", "a URL such as"),
        ("bidder.public_url = 'https://bid.example/?a'", "no query"),
    ]);
}

#[test]
fn the_empty_prefix_can_be_written_anywhere_and_is_never_guessed() {
    const VARIABLE: &str = "ROOST_CLUSTER_REPLICATED_KEY_PREFIXES";
    let read = |toml, variable| {
        load(toml, &[(VARIABLE, variable)], &[]).unwrap().cluster.replicated_key_prefixes
    };
    assert_eq!(read("cluster.replicated_key_prefixes = ['b', '', 'a', 'b']", ""), ["", "a", "b"]);
    assert_eq!([read("", r#""""#), read("", r#"[""]"#)], [[""], [""]]);
    assert_eq!((read("", "b, a,"), read("", "").len()), (vec!["a".into(), "b".into()], 0));
    check_faults(&[
        ("cluster.cache_key_prefixes = ''", r#"write [""] to match all"#),
        ("cluster.cache_key_prefixes = [' ']", "must not be empty"),
        ("cluster.user_key_prefixes = ['']", "must not be empty"),
    ]);
}

#[test]
fn settings_that_contradict_each_other_are_refused() {
    check_faults(&[
        ("master_redis = 'redis://h'", "needs `redis`"),
        (
            "cluster = { cache_key_prefixes = [''], replicated_key_prefixes = [''] }",
            "is in `cluster.rep",
        ),
        (
            "cluster = { cache_key_prefixes = ['a:b'], user_key_prefixes = ['a:'] }",
            "belong to users",
        ),
        ("cluster.queue_shards = 257", "at most `cluster.slots`"),
        ("cluster = { slots = 'many', queue_shards = 257 }", "`cluster.slots` must be"),
        ("cluster.tombstone_horizon = '119s'", "twice `flush_every`"),
        ("bidder.notice_lifetime = '49h'", "at most `topics.retention`"),
        ("cookie.same_site = 'none'", "`cookie.secure = true`"),
        ("cookie.name = '__Secure-id'", "`cookie.secure = true`"),
        ("cookie = { name = '__Host-id', secure = true, domain = 'a.example' }", "must be unset"),
    ]);
}

#[test]
fn defaults_fit_the_settings_that_bound_them() {
    let settings = load("flush_every = '2h'\ntopics.retention = '3h'", &[], &[]).unwrap();
    assert_eq!(settings.cluster.tombstone_horizon, Duration::from_hours(4));
    assert_eq!(settings.bidder.notice_lifetime, Duration::from_hours(3));
}

#[test]
fn variables_from_kubernetes_are_ignored() {
    let names = ["ROOST_SERVICE_HOST", "ROOST_PORT", "ROOST_PORT_80_TCP", "ROOST_REDIS_PORT"];
    assert_eq!(load("", &names.map(|name| (name, "x")), &[]), Ok(Settings::default()));
}

#[test]
fn passwords_are_never_shown() {
    for url in ["redis://u:hunter2@h:1", "rediss://:a@?/hunter2@h", "unix:///s?pass=a@hunter2"] {
        let settings = load("", &[], &[("redis", url), ("master_redis", url)]).unwrap();
        assert_eq!(settings.redis.as_deref(), Some(url));
        assert!(!format!("{settings:?}").contains("hunter2"), "{url}");
    }
    let tokens = "admin_token = 'hunter2-for-the-admin'\nread_token = 'hunter2-for-a-reader'";
    assert!(!format!("{:?}", load(tokens, &[], &[]).unwrap()).contains("hunter2"));
    let wrong = [
        "redis = 'reddis://:hunter2@h'",
        "redis = 'hunter2'",
        "redis = 'redis://:hunter2@h",
        "listen = 'redis://:hunter2@h'",
        "reddis = 'redis://:hunter2@h'",
    ];
    for toml in wrong {
        assert!(!load(toml, &[], &[]).unwrap_err().contains("hunter2"), "{toml}");
    }
}

#[test]
fn a_comma_parts_sources_and_also_brokers() {
    let sources =
        "a=kafka://x:1,Y:2, z:3/in?start=1970-01-01T01:00:01+01:00,b=file:/f,c@n=kafkas://x:9/in";
    let logins =
        "kafka://u:p%2C@x:1,y:2,z:3?mechanism=PLAIN,kafkas://u:p@x:9?mechanism=scram-sha-256";
    let settings = load("", &[("ROOST_KAFKA_LOGINS", logins)], &[("sources", sources)]).unwrap();
    let shown = Vec::from_iter(settings.sources.iter().map(ToString::to_string));
    assert_eq!(shown, ["a=kafka://x:1,y:2,z:3/in", "b=file:/f", "c=kafkas://x:9/in"]);
    assert_eq!(settings.sources[0].kafka().unwrap().start, Start::Time(1000));
    assert_eq!(Vec::from_iter(settings.kafka.logins.iter().map(|it| &it.password)), ["p,", "p"]);
}

#[test]
fn a_kafka_login_is_for_its_own_brokers_alone_and_is_never_shown() {
    let settings =
        load("kafka.logins = ['kafkas://u:sesame@x:1,y:2?mechanism=plain']", &[], &[]).unwrap();
    let is_for = |url| settings.kafka.logins[0].is_for(&KafkaTopic::parse(url).unwrap().brokers);
    let urls = ["kafkas://y:2/t", "kafkas://x:1,other:1/t", "kafka://x:1/t"];
    assert_eq!(urls.map(is_for), [true, false, false]);
    assert!(!format!("{settings:?}").contains("sesame"));
    for login in
        ["kafkas://u:sesame@x:1", "kafkas://u:se?same@x:1", "kafkas://u:sesame@x", "u:sesame@x:1"]
    {
        let error = load("", &[("ROOST_KAFKA_LOGINS", login)], &[]).unwrap_err();
        assert!(!error.contains("same"), "{error}");
    }
}

#[test]
fn a_wrong_kafka_source_names_its_fault() {
    check_faults(&[
        ("sources = ['t=kafka://x/in']", "HOST:PORT"),
        ("sources = ['t=kafka://x:1']", "a Kafka topic"),
        ("sources = ['t=kafka+ssl://x:1/in']", "kafkas://"),
        ("sources = ['t=kafka://u:p@x:1/in']", "kafka.logins"),
        ("sources = ['t=kafka://x:1/in?strat=end']", "start"),
        ("sources = ['t=kafka://x:1/in?start=2026-01-31']", "a time like"),
        ("sources = ['t=kafka://x:1/in?format=avro']", "json, debezium"),
        ("sources = ['t=kafka://x:1/in?format=debezium&time=at']", "takes no `time`"),
        ("sources = ['f=kafka://x:1/in?format=debezium']", "own keys"),
        ("sources = ['t=kafka://x:1/in', 't=kafka://y:1/in']", "?name="),
        (
            "sources = ['t=kafka://x:1/in']\nkafka.logins = ['kafkas://u:p@x:1?mechanism=plain']",
            "same scheme",
        ),
    ]);
}
