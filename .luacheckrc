std = "lua51"
max_line_length = 120
read_globals = { "redis", "bit", "struct", "KEYS", "ARGV", "ON_KVROCKS" }

-- A script is prelude.lua, perhaps some that others share, and the files with its calls, joined into one chunk.
local from_prelude = {
  "calls", "state", "keys_taken", "arguments_taken", "key", "argument", "number", "begin_read",
  "begin_write", "begin_write_even_if_full", "begin_write_noting_room", "begin_confirmed_read",
  "digits", "number_at", "push", "call_in_chunks",
  "read_struct", "argument_list", "fetch", "ask_in_chunks",
}
local from_records = {
  "CELL", "REPLICATED", "HEAD", "map", "shards", "buckets", "cell_of", "bucket_of", "take_out", "shrink",
  "store_indexed", "store_packed", "store", "add_surplus",
}
local from_scans = { "SCAN_CHUNK", "next_bucket", "list_cells", "list_indexed", "read_page", "read_range", "remove" }
local for_master = {
  "REPLICATED", "shards", "bucket_of", "store_indexed", "store_packed", "store", "add_surplus",
  "SCAN_CHUNK", "next_bucket", "list_cells", "list_indexed", "read_page", "read_range", "remove",
}

local from_slots = { "CLAIM", "CLAIM_BYTES", "slot_bytes", "slot_number" }
local for_ship = { "CLAIM", "CLAIM_BYTES", "slot_bytes", "store", "add_surplus" }
local from_bundles = { "HEADER", "HEADER_BYTES", "entry_at", "resize" }
local for_topics = { "slot_bytes", "slot_number", "HEADER", "HEADER_BYTES", "entry_at", "resize" }
local from_periods = { "LIFETIME", "field_of", "add_now", "take_periods" }
local from_hours = { "add_to_hour", "write_hours" }
local from_wins = { "dated", "read_sum", "change_sum", "release_win", "take_wins" }
local for_ledger = {
  "LIFETIME", "field_of", "take_periods", "dated", "read_sum", "change_sum", "release_win", "take_wins",
  "add_now", "add_to_hour", "write_hours",
}

local folder = "cluster/redis/src/lua/"
files[folder .. "prelude.lua"] = { ignore = from_prelude }
files[folder .. "records.lua"] = { globals = from_prelude, ignore = from_records }
files[folder .. "scans.lua"] = { globals = from_prelude, read_globals = from_records, ignore = from_scans }
files[folder .. "pending.lua"] = { globals = from_prelude, read_globals = { "remove", "add_surplus" } }
files[folder .. "ship.lua"] = { globals = from_prelude, read_globals = for_ship }
files[folder .. "slots.lua"] = { globals = from_prelude, ignore = from_slots }
files[folder .. "control.lua"] = { globals = from_prelude }
files[folder .. "roster.lua"] = { globals = from_prelude }
files[folder .. "bundles.lua"] = { globals = from_prelude, ignore = from_bundles }
files[folder .. "append.lua"] = { globals = from_prelude, read_globals = for_topics }
files[folder .. "topics.lua"] = { globals = from_prelude, read_globals = for_topics }
files[folder .. "cursors.lua"] = { globals = from_prelude }
files[folder .. "master.lua"] = { globals = from_prelude, read_globals = for_master }
files[folder .. "queue.lua"] = { globals = from_prelude, read_globals = from_slots }
files[folder .. "document.lua"] = { globals = from_prelude }
files[folder .. "tasks.lua"] = { globals = from_prelude }
files[folder .. "periods.lua"] = { globals = from_prelude, ignore = from_periods }
files[folder .. "hours.lua"] = { globals = from_prelude, read_globals = from_periods, ignore = from_hours }
files[folder .. "spend.lua"] = { globals = from_prelude, read_globals = from_periods }
files[folder .. "wins.lua"] = { globals = from_prelude, read_globals = from_periods, ignore = from_wins }
files[folder .. "bookings.lua"] = { globals = from_prelude, read_globals = for_ledger }
files[folder .. "draws.lua"] = { globals = from_prelude, read_globals = for_ledger }
