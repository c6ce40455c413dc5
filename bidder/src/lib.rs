//! Roost's OpenRTB bidder.
