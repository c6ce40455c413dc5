//! Roost's flush to the master, and the assignment of slots.
