-- A partition is a stream of bundles, as `bundle.rs` describes them. An entry's id is the offset of
-- its last event. One hash for each topic maps the dedup keys that it retains to their entries' ids.
-- The hash `sizes` has the fields `appended:TOPIC`, `trimmed:TOPIC` and `bytes:TOPIC`.

-- Format, `received_ms`, count, and whether any event has a dedup key.
local HEADER, HEADER_BYTES = '>BI8I2B', 12

-- Returns the dedup key of the entry that starts at `at`, and where the next starts.
local function entry_at(bundle, at)
  local dedup_key, event_bytes, event_at = read_struct('>I2c0I4', bundle, at)
  return dedup_key, event_at + event_bytes
end

local function resize(sizes, topic, counter, events, bytes)
  redis.call('HINCRBY', sizes, counter .. topic, digits(events))
  redis.call('HINCRBY', sizes, 'bytes:' .. topic, digits(bytes))
  redis.call('HINCRBY', state, 'log_bytes', digits(bytes))
end
