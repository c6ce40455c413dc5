//! What routers and nodes must agree on about the built-in counter.

use roost_failure::Failure;

pub const COUNT_PATH: &str = "/_roost/count";

pub fn counter_is_off() -> Failure {
    let message = "the built-in counter is off; `counter = true` on routers and nodes serves it";
    Failure::not_found(message)
}
