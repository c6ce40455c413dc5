//! The router and the node, together, as a reverse proxy for an app.

mod bodies;
mod faults;
mod fronts;
mod heads;
mod routes;
mod streams;
