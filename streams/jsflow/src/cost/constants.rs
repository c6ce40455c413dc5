//! The constants that estimates are made of.

use crate::row::Row;

// Where nothing is measured or hinted. The rate is low so that no task is refused on a guess.
pub const EVENTS_PER_SECOND: f64 = 1.0;
pub const EVENT_BYTES: f64 = 200.0;
pub const STORED_RECORDS: f64 = 1000.0;
pub const SELECTIVITY: f64 = 0.5;
pub const AGGREGATION: f64 = 0.1;
pub const ITEMS_PER_ARRAY: f64 = 4.0;
pub const GAPS_PER_SESSION: f64 = 3.0;
/// `range forever` is judged by what an hour adds, and after that by what the task holds.
pub const FOREVER_MS: i64 = 3_600_000;

// Nanoseconds for each record. They need only be right against each other.
pub const READ_NS: f64 = 20.0;
pub const READ_NS_PER_BYTE: f64 = 0.3;
pub const DECODE_NS: f64 = 80.0;
pub const DECODE_NS_PER_BYTE: f64 = 2.0;
pub const STEP_NS: f64 = 30.0;
pub const GROUP_NS: f64 = 100.0;
pub const JOIN_NS: f64 = 200.0;
pub const TREE_NS: f64 = 300.0;
pub const SCRIPT_NS: f64 = 3000.0;

// Bytes of the engines' own structures.
pub const ROW_BYTES: f64 = size_of::<Row>() as f64;
pub const FIELD_BYTES: f64 = 48.0;
pub const DERIVED_ORDER_BYTES: f64 = 96.0;
/// A row's share of a tree whose nodes are half full.
pub const TREE_ENTRY_BYTES: f64 = 180.0;
pub const TABLE_ENTRY_BYTES: f64 = 110.0;
pub const PARTIAL_BYTES: f64 = 112.0;
pub const ACCUMULATOR_BYTES: f64 = 64.0;
pub const COLLECTED_BYTES: f64 = 80.0;
/// A packed row's position, and its share of its segment.
pub const PACKED_ROW_BYTES: f64 = 30.0;
/// A group's own parts in a window that keeps its rows by group.
pub const SERIES_BYTES: f64 = 400.0;
/// The allocator rounds sizes up and leaves pages part full, and a budget is for resident memory.
pub const RESIDENT_PER_BYTE: f64 = 1.2;
