//! Roost's sticky router.
