//! Roost's settings and their checks.
