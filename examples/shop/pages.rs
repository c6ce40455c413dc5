//! The shop's routes.

use std::io;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue};
use hyper::{Request, Response, StatusCode};
use percent_encoding::percent_decode_str;

use crate::prices;
use crate::store::{Pool, UserStore};

const COUNT: &str = "app-count";
/// The keys that `/page` reads. Each but the last holds the name of the next.
const TRAIL: [&str; 5] = ["session", "account", "cart", "offer", "offer-views"];
const RECENT_ITEMS: usize = 5;
const MAX_ITEM_CHARS: usize = 100;

type Reply = Response<Full<Bytes>>;

enum Route {
    Home,
    Item(String),
    ReadCount,
    AddCount,
    DeleteCount,
    StartPage,
    Page { adds_view: bool },
}

pub async fn answer(request: Request<Incoming>, pool: &Pool) -> Reply {
    let (request, body) = request.into_parts();
    let header = |name| str::from_utf8(request.headers.get(name)?.as_bytes()).ok();
    let (user, socket) = (header("x-roost-user"), pool.socket(header("x-roost-socket")));
    // memcache-async sends keys unchecked.
    let fits_a_key = |byte: u8| byte.is_ascii_graphic() && !b"{}".contains(&byte);
    if user.is_some_and(|user| !(1..=128).contains(&user.len()) || !user.bytes().all(fits_a_key)) {
        return plain(StatusCode::BAD_REQUEST, "x-roost-user is not a user id");
    }
    // Only the bidder sends this header.
    if let ("/price", Some(socket), Some(_)) =
        (request.uri.path(), socket, header("x-roost-time-left"))
    {
        return price(body, user, socket, pool).await.unwrap_or_else(store_failed);
    }
    let (Some(user), Some(socket)) = (user, socket) else {
        let advice = "x-roost-user or x-roost-socket is missing: reach this app through Roost";
        return plain(StatusCode::BAD_REQUEST, advice);
    };
    let route = match (request.method.as_str(), request.uri.path()) {
        ("GET", "/") => Route::Home,
        ("GET", "/count") => Route::ReadCount,
        ("POST", "/count") => Route::AddCount,
        ("DELETE", "/count") => Route::DeleteCount,
        ("PUT", "/page") => Route::StartPage,
        ("GET", "/page") => Route::Page { adds_view: false },
        ("POST", "/page") => Route::Page { adds_view: true },
        ("GET", path) if let Some(name) = item_name(path) => Route::Item(name),
        _ => return plain(StatusCode::NOT_FOUND, "no such page"),
    };
    let result = pool.with(socket, user, async |store| run(route, user, store).await).await;
    result.unwrap_or_else(store_failed)
}

fn store_failed(error: io::Error) -> Reply {
    eprintln!("the store failed: {}", error.to_string().trim_end());
    plain(StatusCode::SERVICE_UNAVAILABLE, "the store is unavailable")
}

async fn price(body: Incoming, user: Option<&str>, socket: &str, pool: &Pool) -> io::Result<Reply> {
    let body = body.collect().await.map(|all| all.to_bytes()).unwrap_or_default();
    let Ok(question) = serde_json::from_slice(&body) else {
        return Ok(plain(StatusCode::BAD_REQUEST, "this is not what the bidder sends"));
    };
    let answer = prices::answer(question, user, socket, pool).await?;
    let mut reply = Reply::new(serde_json::to_vec(&answer)?.into());
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Ok(reply)
}

fn item_name(path: &str) -> Option<String> {
    let name = percent_decode_str(path.strip_prefix("/items/")?).decode_utf8_lossy();
    (1..=MAX_ITEM_CHARS).contains(&name.chars().count()).then(|| name.into())
}

async fn run(route: Route, user: &str, store: &mut UserStore<'_>) -> io::Result<Reply> {
    let count = match route {
        Route::Home => return home(user, store).await,
        Route::Item(name) => return item(name, store).await,
        Route::ReadCount => store.number(COUNT).await?,
        Route::AddCount => store.add_one(COUNT).await?,
        Route::DeleteCount => store.delete(COUNT).await.map(|()| 0)?,
        Route::StartPage => lay_trail(store).await.map(|()| 0)?,
        Route::Page { adds_view } => match follow_trail(store).await? {
            Some(views) if adds_view => store.add_one(&views).await?,
            Some(views) => store.number(&views).await?,
            None => return Ok(plain(StatusCode::NOT_FOUND, "PUT /page comes first")),
        },
    };
    let body = serde_json::json!({"user": user, "count": count});
    Ok(reply(StatusCode::OK, "application/json", body.to_string()))
}

async fn lay_trail(store: &mut UserStore<'_>) -> io::Result<()> {
    for (name, value) in TRAIL.iter().zip(TRAIL[1..].iter().chain(&["0"])) {
        store.set(name, value).await?;
    }
    Ok(())
}

/// Returns the name of the last key. No read can be sent before the one before it is answered.
async fn follow_trail(store: &mut UserStore<'_>) -> io::Result<Option<String>> {
    let mut name = TRAIL[0].to_owned();
    for _ in 1..TRAIL.len() {
        let Some(next) = store.get(&name).await? else { return Ok(None) };
        name = next;
    }
    Ok(Some(name))
}

async fn home(user: &str, store: &mut UserStore<'_>) -> io::Result<Reply> {
    let clicks = store.get("f:clicks_10m").await?.unwrap_or_else(|| "0".into());
    let recent = recently_viewed(store).await?;
    let visits = store.add_one("visits").await?;
    let items: String = recent.iter().map(|name| format!("<li>{}</li>", escape(name))).collect();
    Ok(page(&format!(
        "<h1>Hello, {}</h1>\n<p>Visits: {visits}</p>\n<p>Ad clicks in the last 10 minutes: {}</p>\n\
         <h2>Recently viewed</h2>\n<ul>{items}</ul>\n\
         <p>See the <a href=\"/items/boots\">boots</a> or the <a href=\"/items/hat\">hat</a>.</p>",
        escape(user),
        escape(&clicks),
    )))
}

async fn item(name: String, store: &mut UserStore<'_>) -> io::Result<Reply> {
    let body = format!("<h1>{}</h1>\n<p><a href=\"/\">Back to the shop</a></p>", escape(&name));
    let mut recent = recently_viewed(store).await?;
    recent.retain(|other| *other != name);
    recent.insert(0, name);
    recent.truncate(RECENT_ITEMS);
    store.set("recent", &serde_json::to_string(&recent)?).await?;
    Ok(page(&body))
}

async fn recently_viewed(store: &mut UserStore<'_>) -> io::Result<Vec<String>> {
    Ok(serde_json::from_str(store.get("recent").await?.as_deref().unwrap_or("[]"))?)
}

fn escape(text: &str) -> String {
    let entities =
        [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#x27;")];
    entities.iter().fold(text.into(), |text, &(special, entity)| text.replace(special, entity))
}

fn page(body: &str) -> Reply {
    let html = format!("<!doctype html>\n<title>Shop</title>\n{body}\n");
    reply(StatusCode::OK, "text/html; charset=utf-8", html)
}

fn plain(status: StatusCode, message: &str) -> Reply {
    reply(status, "text/plain; charset=utf-8", format!("{message}\n"))
}

fn reply(status: StatusCode, content_type: &'static str, body: String) -> Reply {
    let mut reply = Response::new(body.into());
    *reply.status_mut() = status;
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    reply.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    reply
}
