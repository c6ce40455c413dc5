//! Bodies and files as people and their tools really send and save them.

mod bodies;
mod events;
mod text;
