//! An id that is not safe in a key is still one user: on the socket, in events, bids and the admin API.

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use serde_json::json;

use crate::support::*;

const IDS: [&str; 4] = ["josé", "oauth/idp:7731", "a,b", "100%"];

fn in_path(id: impl AsRef<[u8]>) -> String {
    percent_encode(id.as_ref(), NON_ALPHANUMERIC).to_string()
}

#[test]
fn erasure_reaches_keys_by_either_spelling_and_they_stay_gone() {
    let mut up = Up::start(Options::default().set("cluster.user_key_prefixes", "profile:"));
    let (mut store, long) = (up.store("node-1"), "x".repeat(200));
    store.set("{jose}:cart", "another's");
    for (number, id) in IDS.into_iter().chain([&*long]).enumerate() {
        let digest = up.user(&in_path(id))["user"].text().to_owned();
        let mut keys = vec![format!("{{{id}}}:cart"), format!("{{{digest}}}:theme")];
        keys.extend((!id.contains(':')).then(|| format!("profile:{id}")));
        keys.iter().for_each(|key| store.set(key, "x"));
        assert_eq!(up.user(&digest)["keys"].as_object().unwrap().len(), keys.len(), "{id}");
        up.erase(&in_path(if number % 2 == 0 { id } else { &digest }));
        assert!(keys.iter().all(|key| store.get(key).is_none()), "{id}");
    }
    let latin = |store: &mut Memcached, command: &[u8]| store.wire.send(command).line().unwrap();
    assert_eq!(latin(&mut store, b"set {jos\xe9}:cart 0 0 1\r\nx\r\n"), "STORED");
    up.erase(&in_path(b"jos\xe9"));
    assert_eq!(latin(&mut store, b"get {jos\xe9}:cart\r\n"), "END");
    up.restart();
    assert_eq!(up.export(), "{\"key\":\"{jose}:cart\",\"value\":\"another's\"}\n");
}

#[test]
fn a_feature_is_one_key_for_events_the_socket_and_bids() {
    let up = Up::start(Options::default());
    let campaign_for = |id: &str| {
        let imp = json!({ "id": "1", "banner": { "w": 300, "h": 250 } });
        let request = json!({ "id": "1", "imp": [imp], "user": { "buyeruid": id } });
        let reply = up.browser().post("/openrtb2/bid", request.to_string()).ok();
        reply.json()["seatbid"][0]["bid"][0]["cid"].clone()
    };
    for id in IDS {
        let key = format!("{{{id}}}:f:clicks_10m");
        up.publish("clicks", json!({ "user": id }));
        for node in ["node-1", "node-2"] {
            let replies = up.store(node).script(&format!("get {key}\r\nmg {key} v k\r\n"));
            assert_eq!(replies, format!("VALUE {key} 0 1\r\n1\r\nEND\r\nVA 1 k{key}\r\n1\r\n"));
        }
        assert_eq!(campaign_for(id), "come-back");
        assert_eq!(up.store("node-1").ask(&format!("delete {key}")), "DELETED");
        assert_eq!(campaign_for(id), "shoes");
        up.store("node-1").set(&key, "2");
        assert_eq!(campaign_for(id), "come-back");
        assert_eq!(up.feature(&in_path(id), "clicks_10m"), 2);
        let batch = json!({ "key": format!("{{{id}}}:f:score"), "value": 3 });
        up.admin().post("/v1/keys", batch.to_string()).ok();
        assert_eq!(up.feature(&in_path(id), "score"), 3);
    }
}
