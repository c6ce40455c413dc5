//! The example `learn` compares predictions with LightGBM's own.

use roost_bidder::Model;

use super::*;

/// 2 for news.example and else 1, and then 0 for no views, 0.5 for some, or 0.25 if that is missing.
pub const MODEL: &str = include_str!("tiny_model.txt");
pub const CALL: &str = r#"model("m", {views: $.imp.ext.views, site: $.request.site.domain})"#;

pub fn priced_by(id: &str, formula: &str, extra: &str) -> String {
    campaign(id, 2.0, &format!("max_price = 9\n{extra}"))
        .replace("price = 2", &format!("price = '{formula}'"))
}

pub fn with_model(toml: &str) -> Bidder {
    let bidder = bidder(toml);
    bidder.set_models([("m".into(), Model::parse(MODEL).unwrap().into())].into());
    bidder
}

#[test]
fn inputs_go_by_name_and_may_be_categories_or_missing() {
    let bidder = with_model(&priced_by("a", CALL, ""));
    let cases = [
        (json!("news.example"), json!(3), json!(2.5)),
        (json!("blog.example"), json!("3"), json!(1.5)),
        (json!("new.example"), json!(false), json!(1.0)),
        (json!(1), json!(true), json!(1.5)),
        (Value::Null, Value::Null, json!(1.25)),
        (json!("news.example"), json!("many"), json!("price")),
        (json!(["news.example"]), json!(3), json!("price")),
    ];
    for (site, views, expected) in cases {
        let fields =
            merged(with_imp(json!({"ext": {"views": views}})), json!({"site": {"domain": site}}));
        let response = respond_to(&bidder, fields);
        assert_eq!(
            *bids_in(&response).next().map_or(&response, |bid| &bid["price"]),
            expected,
            "{site} {views}"
        );
    }
}

#[test]
fn a_category_is_the_same_as_a_number_and_as_its_string() {
    for categories in ["1, 4", "1.0, 4.0", r#""1", "4""#] {
        let text = MODEL.replace(r#""blog.example", "news.example""#, categories);
        let bidder = bidder(&priced_by("a", CALL, ""));
        bidder.set_models([("m".into(), Model::parse(&text).unwrap().into())].into());
        for (site, price) in [(json!(4), 2.25), (json!("4"), 2.25), (json!("4.0"), 1.25)] {
            let response = respond_to(&bidder, json!({"site": {"domain": site}}));
            assert_eq!(first_bid(&response)["price"], price, "{site} among {categories}");
        }
    }
}

#[test]
fn a_category_of_numbers_that_could_be_another_inputs_is_refused() {
    let infos = MODEL.lines().find(|it| it.starts_with("feature_infos=")).unwrap();
    let flagged = MODEL.replace(infos, "feature_infos=-1:0:1 [0:1]");
    let with = |values| Model::parse(&flagged.replace(r#""blog.example", "news.example""#, values));
    assert!(with("1, 4").unwrap_err().contains("is `site` or an input that runs from 0 to 1"));
    assert!(with("0, 1").is_ok() && with(r#""1", "4""#).is_ok());
}

#[test]
fn each_impression_gets_its_own_prediction() {
    let bidder =
        with_model(&(priced_by("a", CALL, "") + &priced_by("b", &format!("{CALL} / 2"), "")));
    let imps = [0, 3].map(|views| imp(json!({"id": views, "ext": {"views": views}})));
    let response = respond_to(&bidder, json!({"imp": imps}));
    assert_eq!(Vec::from_iter(bids_in(&response).map(|bid| &bid["price"])), [1.0, 1.5]);
}

#[test]
fn an_explanation_shows_the_inputs_or_why_there_is_no_prediction() {
    let toml = priced_by("a", CALL, "");
    let verdict = |bidder: Bidder| {
        let explained =
            with_input(&request(json!({})), None, &json!({}), |it| bidder.explain(it, None));
        explained.unwrap()["impressions"][0]["campaigns"][0].take()
    };
    let expected = json!({"m": {"inputs": {"views": null, "site": null}, "prediction": 1.25}});
    assert_eq!(verdict(with_model(&toml))["models"], expected);
    assert_eq!(verdict(bidder(&toml))["error"], r#"there is no model "m""#);
}

#[test]
fn a_call_must_give_every_input_and_may_give_more() {
    let inputs = Model::parse(MODEL).unwrap().inputs().to_vec();
    let fault = |call: &str| {
        let campaigns = Campaigns::parse("c.toml", &priced_by("a", call, "")).unwrap();
        campaigns.model_calls()[0].fault(Some(&inputs))
    };
    assert_eq!(fault(r#"model("m", {$.features.views, site: 1, more: 2})"#), None);
    let expected = r#"c.toml:3:9: campaign "a" calls the model "m" without its input `views`; is `view` misspelt?"#;
    assert_eq!(fault(r#"model("m", {view: 1, site: 1})"#).unwrap(), expected);
}

#[test]
fn a_wrong_file_is_refused_with_its_cause() {
    let changed = |from, to| MODEL.replacen(from, to, 1);
    let cases = [
        (String::new(), "not a LightGBM text model"),
        (r#"{"name": "tree", "feature_names": []}"#.into(), "not a LightGBM text model"),
        (changed("num_class=1", "num_class=3"), "multiclass"),
        (changed("regression", "magic"), "objective"),
        (changed("num_cat=1", "is_linear=1"), "linear"),
        (changed("left_child=-1 -2", "left_child=-1 0"), "do not form a tree"),
        (changed("tree_sizes=1", "tree_sizes=1 1"), "lists 3 trees, and holds 2"),
        (changed("site views", "site site"), "do not name each input once"),
        (changed("[[", "[[1], ["), "which inputs its pandas categories belong to"),
        (changed("\"blog.example\", ", ""), "which inputs its pandas categories belong to"),
    ];
    for (text, expected) in cases {
        let error = Model::parse(&text).unwrap_err();
        assert!(error.contains(expected), "{expected}: {error}");
    }
}

#[test]
fn a_file_that_is_cut_short_anywhere_is_refused() {
    assert!(Model::parse(&MODEL.replace('\n', "\r\n")).is_ok());
    for end in 0..MODEL.trim_end().len() {
        // Without its categories a file is whole, as LightGBM's own program writes it.
        let is_refused = |model: Model| {
            let bidder = bidder(&priced_by("a", CALL, ""));
            bidder.set_models([("m".into(), model.into())].into());
            respond_to(&bidder, json!({"site": {"domain": "news.example"}})) == "price"
        };
        assert!(Model::parse(&MODEL[..end]).map_or(true, is_refused), "{end}");
    }
}
