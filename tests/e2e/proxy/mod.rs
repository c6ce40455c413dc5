//! The router and the node, together, as a reverse proxy for an app.

mod bodies;
mod fronts;
mod heads;
mod streams;
mod trouble;
