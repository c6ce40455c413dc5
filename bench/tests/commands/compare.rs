use roost_bench::compare;
use serde_json::Value;

fn run(arguments: &str) -> anyhow::Result<Value> {
    let line = format!("compare --rounds 2 --duration 20ms --scale 0.002 {arguments}");
    let roost_bench::Command::Compare(options) = crate::parse(&line)? else { unreachable!() };
    Ok(serde_json::to_value(compare::run(&options)?)?)
}

#[test]
fn the_peers_alone_are_started_and_measured() {
    let report =
        run("--peers-only --only latency,latency-redis,pipeline-redis,multiget,memory,flush");
    let report = report.unwrap();
    let [measured @ .., flush] = &report["rows"].as_array().unwrap()[..] else {
        panic!("{report}")
    };
    let peers: Vec<_> = measured.iter().map(|row| &row["measured"][0]).collect();
    let product = |peer: &&Value| peer["name"].as_str()?.split(' ').next().map(str::to_owned);
    let names: Vec<_> = peers.iter().filter_map(product).collect();
    assert_eq!(names, ["memcached", "redis", "memcached", "redis", "memcached"], "{report}");
    for peer in &peers[..4] {
        assert_eq!(peer["rounds"].as_array().unwrap().len(), 2);
        for figure in ["median", "per_wall_second", "server_cpu_us", "client_cpu_us"] {
            assert!(peer[figure].as_f64().unwrap() > 0.0, "{figure} of {peer}");
        }
    }
    assert!(peers[4]["median"].as_f64().unwrap() > 140.0, "less than a key and a value: {report}");
    assert_eq!(flush["outcome"], "not_run");
}

#[test]
fn a_missing_program_or_folder_is_named_before_anything_starts() {
    for flag in ["--roost", "--shop", "--plot"] {
        let error = run(&format!("{flag} /no/such/place")).unwrap_err().to_string();
        assert!(error.contains("/no/such/place"), "{error}");
    }
}
