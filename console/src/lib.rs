//! Roost's admin API and its command-line client.
