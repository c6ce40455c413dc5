//! The router and the node, together, as a reverse proxy for an app.

mod bodies;
mod fronts;
mod heads;
mod streams;
mod trouble;

use crate::support::{App, Exchange, Options, Up};

fn behind_roost(
    options: Options,
    handler: impl Fn(&mut Exchange) + Send + Sync + 'static,
) -> (App, Up) {
    let app = App::start(handler);
    let up = Up::start(options.set("app", &app.address));
    (app, up)
}

fn echo(exchange: &mut Exchange) {
    let body = exchange.body();
    exchange.ok(body);
}
