//! Roost's local store and the memcached protocol.
