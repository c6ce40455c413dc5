//! Roost's load generators and consistency harness.
