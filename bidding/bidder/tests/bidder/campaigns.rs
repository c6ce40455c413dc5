use super::*;

fn error_of(toml: &str) -> String {
    Campaigns::parse("c.toml", toml).unwrap_err().to_string()
}

#[test]
fn a_fault_is_named_with_its_line_and_the_nearest_spelling() {
    let with = |extra| campaign("a", 2.0, extra);
    let changed = |from, to| with("").replace(from, to);
    let cases = [
        (changed("price", "prise"), "3:1: a campaign has no field `prise`; did you mean `price`?"),
        (changed("w =", "width ="), "9:1: a creative has no field `width`; did you mean `w`?"),
        (changed("[campaign", "[campaigns"), "did you mean `campaign`?"),
        (changed("creative]", "creatives]"), "did you mean `creative`?"),
        (with("budget = 1"), "did you mean `daily_budget`?"),
        (with("zebra = 1"), "its fields are id, price"),
        (with("frequency_cap = { feature = 'f', mx = 1 }"), "did you mean `max`?"),
        (with("frequency_cap = 3"), "5:17: `frequency_cap` must be written as"),
        (changed("price = 2", ""), "1:1: a campaign needs `price`"),
        (changed("price = 2", "price = 0"), "3:9: `price` must be an amount"),
        (changed("price = 2", "price = 0.1234567"), "six decimals"),
        (changed("price = 2", "price = '2,50'"), "must be an amount"),
        (changed("price = 2", "price = true"), "not this boolean"),
        (changed("eu.shop", "https://shop"), "a bare domain"),
        (changed("300", "-300"), "above 0"),
        (changed("'banner'", "'popup'"), "8:8: `kind` must be one of banner, video, audio, native"),
        (changed("'banner'", "'video'") + "duration = 15", "a creative needs `mimes`"),
        (with("") + "duration = 15", "only for a creative whose `kind` is video or audio"),
        (with("") + "mimes = 'png'", "a MIME type"),
        (with("start = 2026-01-31T09:30:00"), "a time with an offset"),
        (with("end = '01/02/2026'"), "a date such as"),
        (with("start = 2026-02-01\nend = 2026-01-31"), "must be after `start`"),
        (with("paused = 'yes'"), "true or false"),
        (with("daily_budget = 1\npacing = 'evn'"), "did you mean `even`?"),
        (with("max_price = 1"), "above `max_price`"),
        (with("time_zone = 'Paris'"), "a time zone such as Europe/Paris"),
        (with("time_zone = 'CET-2'"), "a time zone such as Europe/Paris"),
        (with("advertiser = 'x'"), "\"x\" is the `id` of no [[advertiser]]"),
        (
            with("advertiser = 'x'\ncurrency = 'EUR'") + "[[advertiser]]\nid = 'x'",
            "must be its advertiser's, USD",
        ),
        ("[[advertiser]]\nid = 'x'\n".repeat(2), "is already used"),
        (with("when = 'model(\"m\", $.features) > 0'"), "must name a model and each of its inputs"),
        (changed("h = 250", "wratio = 1\nhratio = 1"), "a banner has a size or a ratio"),
        ("[rates]\nEUR = 0".into(), "2:7: `rates.EUR` must be the US dollars"),
        ("[rates]\nEURO = 1".into(), "ISO 4217"),
        ("[rates]\nUSD = 0.9".into(), "must be 1"),
        (changed("'banner'", "'baner'"), "did you mean `banner`?"),
        (changed("<p>", "${ROOST_CLICK_URL}"), "needs `landing`"),
        (with("") + "landing = 'javascript://x'", "http or https URL"),
        (with("") + "landing = \"https://a.example/\\r\\nb\"", "http or https URL"),
        (with("currency = 'dollar'"), "ISO 4217"),
        (with("categories = ['shoes']"), "IAB18-5"),
        (with("") + &with(""), "13:6: `id` \"a\" is already used at c.toml:2:6"),
        ("[[campaign]]\nid = 1\nprice = 1\nadomain = 'a.example'".into(), "needs `creative`"),
        ("[[campaign]\n".into(), "invalid TOML"),
    ];
    for (toml, expected) in cases {
        let error = error_of(&toml);
        assert!(error.contains(expected) && error.lines().count() == 1, "{expected}: {error}");
    }
}

#[test]
fn every_fault_is_reported_in_file_order() {
    let toml = campaign("a", -1.0, "when = '$.features.n >'") + &campaign("b", 1.0, "zebra = 1");
    let faults = Campaigns::parse("c.toml", &toml).unwrap_err().faults;
    let places: Vec<_> = faults.iter().map(|fault| fault.split(' ').next().unwrap()).collect();
    assert_eq!(places, ["c.toml:3:9:", "c.toml:5:8:", "c.toml:16:1:"]);
}

#[test]
fn fields_without_effect_get_a_warning() {
    let toml = campaign("a", 1.0, "pacing = 'asap'").replace("= 1\n", "= '$.features.n'\n")
        + &campaign("b", 1.0, "when = '1 > 0'")
        + "landing = 'https://shop.example'";
    let warnings = Campaigns::parse("c.toml", &toml).unwrap().warnings(&["n".into()]);
    let expected =
        ["no `max_price`", "5:10: `pacing` has no effect", "`when` reads none", "`landing` has no"];
    assert_eq!(warnings.len(), expected.len());
    assert!(warnings.iter().zip(expected).all(|(found, it)| found.contains(it)), "{warnings:?}");
}

#[test]
fn a_misspelt_feature_or_field_gets_a_warning() {
    let warnings = |extra| {
        Campaigns::parse("c.toml", &campaign("a", 1.0, extra))
            .unwrap()
            .warnings(&["clicks_10m".into()])
    };
    let cases = [
        (
            "when = '$.features.click_10m > 0'",
            "`click_10m`, which no task keeps; did you mean `clicks_10m`?",
        ),
        (
            "log = '$.features.tier'",
            "`tier`, which no task keeps, so it is null unless it is imported",
        ),
        (
            "when = '$.feature.clicks_10m > $.time'",
            "5:8: `when` reads `$.feature`, which is always null; did you mean `$.features`?",
        ),
        ("frequency_cap = { feature = 'clicks10m', max = 1 }", "did you mean `clicks_10m`?"),
        ("lifetime_budget = 5", "is not paced, as the campaign has no `end`"),
    ];
    for (extra, expected) in cases {
        assert!(
            matches!(&warnings(extra)[..], [only] if only.contains(expected)),
            "{:?}",
            warnings(extra)
        );
    }
    assert!(warnings("when = '$.features.clicks_10m > 0 or user_hash(1) < 0.5'").is_empty());
}

#[test]
fn the_example_file_and_the_manuals_example_load() {
    let kept = ["impressions_24h", "clicks_10m"].map(String::from);
    let examples = Campaigns::parse("campaigns.toml", EXAMPLE_CAMPAIGNS).unwrap();
    assert_eq!((examples.len(), examples.warnings(&kept)), (2, Vec::new()));
    assert!(examples.warnings(&[])[0].contains("which no task keeps"));
    let manual = include_str!("../../../../docs/campaigns.md");
    let blocks = Vec::from_iter(manual.split("```").filter_map(|block| block.strip_prefix("toml")));
    let all = Campaigns::parse("campaigns.md", &blocks.concat()).unwrap();
    assert_eq!((all.len(), all.warnings(&kept)), (2, Vec::new()));
    assert!(Campaigns::parse("empty.toml", "# none yet").unwrap().is_empty());
}
