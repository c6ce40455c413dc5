std = "lua51"
max_line_length = 120
read_globals = { "redis", "struct", "KEYS", "ARGV" }

-- A script is prelude.lua, perhaps some that others share, and the files with its calls, joined into one chunk.
local from_prelude = {
  "calls", "state", "keys_taken", "arguments_taken", "key", "argument", "number", "begin_read",
  "begin_write", "begin_write_even_if_full", "begin_write_noting_room", "begin_confirmed_read",
  "digits", "number_at", "push", "call_in_chunks",
  "read_struct", "argument_list", "fetch", "ask_in_chunks",
}
local from_indexed = { "SCAN_CHUNK", "index_newer", "read_page", "read_range" }

local from_slots = { "slot_bytes", "slot_number" }
local from_bundles = { "HEADER", "HEADER_BYTES", "entry_at", "resize" }
local for_topics = { "slot_bytes", "slot_number", "HEADER", "HEADER_BYTES", "entry_at", "resize" }
local from_days = { "field_of", "take_days" }
local from_wins = { "dated", "read_sum", "change_sum", "release_win", "take_wins" }
local for_ledger = { "field_of", "take_days", "dated", "read_sum", "change_sum", "release_win", "take_wins" }

local folder = "cluster/redis/src/lua/"
files[folder .. "prelude.lua"] = { ignore = from_prelude }
files[folder .. "indexed.lua"] = { globals = from_prelude, ignore = from_indexed }
files[folder .. "slots.lua"] = { globals = from_prelude, ignore = from_slots }
files[folder .. "control.lua"] = { globals = from_prelude }
files[folder .. "roster.lua"] = { globals = from_prelude }
files[folder .. "bundles.lua"] = { globals = from_prelude, ignore = from_bundles }
files[folder .. "append.lua"] = { globals = from_prelude, read_globals = for_topics }
files[folder .. "topics.lua"] = { globals = from_prelude, read_globals = for_topics }
files[folder .. "cursors.lua"] = { globals = from_prelude }
files[folder .. "master.lua"] = { globals = from_prelude, read_globals = from_indexed }
files[folder .. "queue.lua"] = { globals = from_prelude, read_globals = { "index_newer", "slot_bytes", "slot_number" } }
files[folder .. "document.lua"] = { globals = from_prelude }
files[folder .. "tasks.lua"] = { globals = from_prelude }
files[folder .. "days.lua"] = { globals = from_prelude, ignore = from_days }
files[folder .. "wins.lua"] = { globals = from_prelude, ignore = from_wins }
files[folder .. "bookings.lua"] = { globals = from_prelude, read_globals = for_ledger }
files[folder .. "draws.lua"] = { globals = from_prelude, read_globals = for_ledger }
