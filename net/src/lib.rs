//! Roost's serving threads, HTTP plumbing and calls to a slot's owner.
