//! Who is let in: the admin listener's guards, and TLS.

mod admin;
mod tls;
