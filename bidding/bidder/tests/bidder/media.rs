//! OpenRTB 2.6, sections 3.2.4 to 3.2.9 and 3.2.35, and OpenRTB Native 1.2.

use super::*;

const HEAD: &str = "[[campaign]]\nid = 'a'\nprice = 6\nadomain = 'shop.example'\n[[campaign.creative]]\nid = 'c'\n";
pub const VIDEO: &str = "kind = 'video'\nmimes = ['video/mp4', 'video/webm']\nduration = 15\nprotocol = 3\n\
    attributes = 16\nmarkup = '<VAST xmlns=\"http://www.iab.com/VAST\">${AUCTION_PRICE}</VAST>'\n";
pub const NATIVE: &str = "kind = 'native'\ntitle = 'Søft shoes'\nlanding = 'https://shop.example'\n\
    data = { sponsored = 'Shop', desc = 'Light \"and\" quick' }\n\
    images = [{ url = 'https://shop.example/a.png', w = 1200, h = 627, mime = 'image/png' },\
    { type = 1, url = 'https://shop.example/i.png', w = 50, h = 50 }]\n";

fn offering(kind: &str, object: Value) -> Value {
    json!({"imp": [{"id": "1", kind: object}]})
}

fn banner(extra: Value) -> Value {
    offering("banner", merged(json!({"w": 300, "h": 250}), extra))
}

#[test]
fn a_banner_must_suit_its_place() {
    let declared =
        "attributes = [6, 13]\nbanner_type = 3\nmimes = ['image/png', 'text/javascript']";
    let cases = [
        (banner(json!({"battr": [1, "13"]})), "battr"),
        (banner(json!({"battr": 1, "btype": [4]})), "a 1"),
        (banner(json!({"btype": 3})), "btype"),
        (banner(json!({"mimes": ["image/png"]})), "mimes"),
        (banner(json!({"mimes": ["IMAGE/PNG", "text/javascript", "image/gif"]})), "a 1"),
    ];
    check_bids(&(campaign("a", 1.0, "") + declared), &cases);
    let cases = [
        (json!({}), "api"),
        (banner(json!({"api": [3]})), "api"),
        (banner(json!({"api": [3, 5]})), "a 1"),
    ];
    check_bids(&(campaign("a", 1.0, "") + "apis = 5"), &cases);
}

#[test]
fn a_campaigns_next_creative_stands_in_for_a_blocked_one() {
    let second =
        "attributes = 6\n[[campaign.creative]]\nid = 'plain'\nw = 300\nh = 250\nmarkup = '<i>'";
    let bidder = bidder(&(campaign("a", 1.0, "") + second));
    for (blocked, creative) in [(1, "c"), (6, "plain")] {
        let response = respond_to(&bidder, banner(json!({"battr": blocked})));
        assert_eq!(first_bid(&response)["crid"], creative);
    }
}

#[test]
fn a_secure_impression_gets_no_http_url() {
    let secure = with_imp(json!({"secure": 1}));
    let plain = campaign("a", 1.0, "").replace("<p>", "<img src=HTTP://shop.example/a.png>");
    check_bids(&plain, &[(secure.clone(), "secure"), (with_imp(json!({"secure": 0})), "a 1")]);
    check_bids(&(campaign("a", 1.0, "") + "secure = false"), &[(secure.clone(), "secure")]);
    check_bids(&[HEAD, VIDEO].concat(), &[(with_imp(json!({"secure": 1, "video": {}})), "a 6")]);
    let (bidder, json) = (bidder(EXAMPLE_CAMPAIGNS), request(secure).to_string());
    assert_eq!(bids_in(&answer(&bidder, input(json.as_bytes()))).count(), 1);
    let over_http = BidInput { base_url: "http://bid.example", ..input(json.as_bytes()) };
    assert_eq!(answer(&bidder, over_http), "secure");
}

#[test]
fn video_and_audio_must_suit_the_player() {
    let ranges =
        json!([{"maxdur": 10, "bidfloor": 9}, {"mindur": 11, "maxdur": 15, "bidfloor": 6}]);
    let cases = [
        (json!({"mimes": "video/webm", "minduration": 15, "maxduration": "15"}), "a 6"),
        (json!({"mimes": ["video/x-flv"]}), "mimes"),
        (json!({"minduration": 16}), "duration"),
        (json!({"maxduration": 14.9}), "duration"),
        (json!({"maxduration": "long"}), "duration"),
        (json!({"maxduration": 0}), "a 6"),
        (json!({"poddur": 10}), "duration"),
        (json!({"rqddurs": [10, 30]}), "duration"),
        (json!({"rqddurs": [15, 30]}), "a 6"),
        (json!({"protocols": [2, 3]}), "a 6"),
        (json!({"protocols": [2]}), "protocol"),
        (json!({"protocol": 2}), "protocol"),
        (json!({"battr": [16]}), "battr"),
        (json!({"mincpmpersec": 0.4}), "a 6"),
        (json!({"mincpmpersec": 0.41}), "floor"),
        (json!({"mincpmpersec": "?"}), "unreadable"),
        (json!({"durfloors": ranges}), "a 6"),
        (json!({"durfloors": {"mindur": 15, "bidfloor": 6.5}}), "floor"),
    ];
    for kind in ["video", "audio"] {
        let toml = [HEAD, &VIDEO.replace("'video'", &format!("'{kind}'"))].concat();
        let offers = cases.clone().map(|(object, expected)| (offering(kind, object), expected));
        check_bids(&toml, &offers);
    }
    let others = [
        (offering("video", json!({"linearity": 2})), "linearity"),
        (offering("audio", json!({})), "format"),
    ];
    check_bids(&[HEAD, VIDEO].concat(), &others);
}

#[test]
fn an_impression_of_several_kinds_gets_the_dearest_and_the_bid_says_which() {
    let bidder = bidder(&[HEAD, VIDEO, &campaign("banner", 1.0, "")].concat());
    let response = respond_to(&bidder, with_imp(json!({"video": {}})));
    let bid = first_bid(&response);
    let described = json!([bid["mtype"], bid["dur"], bid["protocol"], bid["attr"]]);
    assert_eq!(described, json!([2, 15, 3, [16]]));
    assert!(bid["adm"].as_str().unwrap().contains(">${AUCTION_PRICE}<"));
}

#[test]
fn a_native_ad_needs_every_required_asset() {
    let needing = |asset: Value| {
        let assets =
            [json!({"id": 1, "title": {}}), merged(json!({"id": 2, "required": 1}), asset)];
        offering("native", json!({"request": json!({"assets": assets}).to_string()}))
    };
    let cases = [
        (needing(json!({"title": {"len": 10}})), "a 6"),
        (needing(json!({"title": {"len": 9}})), "assets"),
        (needing(json!({"img": {"type": 3, "w": 600, "wmin": 300, "hmin": 627}})), "a 6"),
        (needing(json!({"img": {"type": 3, "w": 600, "h": 314}})), "assets"),
        (needing(json!({"img": {"type": 3, "mimes": ["image/gif"]}})), "assets"),
        (needing(json!({"img": {"type": 1, "wmin": 51}})), "assets"),
        (needing(json!({"data": {"type": 1}})), "a 6"),
        (needing(json!({"data": {"type": 12}})), "assets"),
        (needing(json!({"video": {}})), "assets"),
        (needing(json!({"required": 0, "video": {}})), "a 6"),
        (offering("native", json!({"request": "...Native Spec request..."})), "assets"),
    ];
    check_bids(&[HEAD, NATIVE].concat(), &cases);
}

#[test]
fn a_native_response_answers_by_asset_id_in_the_requests_form() {
    let wanted = json!({"assets": [
        {"id": 7, "title": {"len": 90}}, {"id": 8, "img": {"type": 1}}, {"id": 9, "data": {"type": 2}},
    ]});
    let filled = json!([
        {"id": 7, "title": {"text": "Søft shoes"}},
        {"id": 8, "img": {"url": "https://shop.example/i.png", "w": 50, "h": 50}},
        {"id": 9, "data": {"value": "Light \"and\" quick"}},
    ]);
    let wrapped = json!({"native": wanted}).to_string();
    for (sent, root) in [(wanted.to_string().into(), ""), (wanted, ""), (wrapped.into(), "/native")]
    {
        let offer = offering("native", json!({"request": sent}));
        let response = respond_to(&bidder(&[HEAD, NATIVE].concat()), offer);
        let bid = first_bid(&response);
        let markup: Value = bid["adm"].as_str().unwrap().parse().unwrap();
        let markup = markup.pointer(root).unwrap();
        assert_eq!((&markup["assets"], &bid["mtype"]), (&filled, &json!(4)));
        let link = markup["link"]["url"].as_str().unwrap();
        assert!(link.starts_with("https://bid.example/openrtb2/click?"));
    }
}

#[test]
fn a_flexible_size_takes_a_banner_of_its_ratio_that_is_wide_enough_or_scales() {
    let flexible = |format: Value| offering("banner", json!({"format": [format]}));
    let (fixed, scaling) =
        (campaign("a", 1.0, ""), [HEAD, "wratio = 12\nhratio = 10\nmarkup = '<p>'"].concat());
    let cases = [
        (flexible(json!({"wratio": 6, "hratio": 5})), "a 1", "a 6"),
        (flexible(json!({"wratio": "18", "hratio": 15, "wmin": 300})), "a 1", "a 6"),
        (flexible(json!({"wratio": 6, "hratio": 5, "wmin": 301})), "format", "a 6"),
        (flexible(json!({"wratio": 5, "hratio": 6})), "format", "format"),
        (flexible(json!({"wratio": 0, "hratio": 0})), "format", "format"),
        (json!({}), "a 1", "format"),
    ];
    check_bids(&fixed, &cases.clone().map(|it| (it.0, it.1)));
    check_bids(&scaling, &cases.clone().map(|it| (it.0, it.2)));
    let sides = |toml: &str, extra: Value| {
        let response = respond_to(&bidder(toml), extra);
        json!(["w", "h", "wratio", "hratio"].map(|side| &first_bid(&response)[side]))
    };
    assert_eq!(sides(&fixed, cases[1].0.clone()), json!([300, 250, 18, 15]));
    assert_eq!(sides(&scaling, cases[1].0.clone()), json!([null, null, 18, 15]));
    assert_eq!(sides(&fixed, json!({})), json!([300, 250, null, null]));
}

#[test]
fn one_of_a_videos_bit_rates_must_be_within_the_limits() {
    let video = |limits| offering("video", merged(json!({"mimes": ["video/mp4"]}), limits));
    let cases = [
        (video(json!({"minbitrate": 0, "maxbitrate": 0})), "a 6"),
        (video(json!({"minbitrate": 300, "maxbitrate": "500"})), "a 6"),
        (video(json!({"minbitrate": 2000})), "a 6"),
        (video(json!({"minbitrate": 501, "maxbitrate": 1999})), "bitrate"),
        (video(json!({"maxbitrate": "fast"})), "bitrate"),
    ];
    check_bids(&[HEAD, VIDEO, "bitrates = [500, 2000]"].concat(), &cases);
    check_bids(&[HEAD, VIDEO].concat(), &cases.map(|(request, _)| (request, "a 6")));
}

#[test]
fn a_native_request_may_come_in_request_native() {
    let title = |len| json!({"assets": [{"id": 1, "required": 1, "title": {"len": len}}]});
    let cases = [
        (offering("native", json!({"request_native": title(10)})), "a 6"),
        (offering("native", json!({"request": "", "request_native": title(10)})), "a 6"),
        (offering("native", json!({"request_native": title(9)})), "assets"),
    ];
    check_bids(&[HEAD, NATIVE].concat(), &cases);
}
