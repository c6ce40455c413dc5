-- Reading and trimming partitions.

local FIRST_CHUNK, LARGEST_CHUNK = 2, 32

-- Passes the bundles from the id `from` to `visit`, with their last offset. It answers how many more
-- it would want if all were like this one, so that few are fetched in vain.
local function walk(stream, from, visit)
  local wanted = FIRST_CHUNK
  repeat
    local chunk = math.min(math.ceil(wanted), LARGEST_CHUNK)
    local entries = redis.call('XRANGE', stream, from, '+', 'COUNT', chunk)
    for _, entry in ipairs(entries) do
      wanted, from = visit(tonumber(entry[1]:sub(1, -3)), entry[2][2]), '(' .. entry[1]
      if wanted <= 0 then
        return
      end
    end
  until #entries < chunk
end

-- A failover gives the offset of an unconfirmed event to another, which a reader who had seen the
-- first would skip. The last argument says whether a WAIT follows.
local begin_log_read = ARGV[#ARGV] == '1' and begin_confirmed_read or begin_read

-- Returns whether the shard has markers. Then for each partition its last trimmed offset, and pairs
-- of last offset and bundle.
function calls.pages()
  begin_log_read()
  local tails, markers, bytes_left, first_slot, answers = key(), key(), number(), number(), {}
  local trimmed = slot_bytes(tails, first_slot, number())
  for stream in key do
    local slot, from, limit, bundles = number(), argument(), number(), {}
    local tail = read_struct('>I8', trimmed, 8 * (slot - first_slot) + 1)
    local through = math.max(tonumber(from) - 1, tail) + limit
    if limit > 0 and bytes_left > 0 then
      walk(stream, from, function(last, bundle)
        local _, _, count = read_struct(HEADER, bundle)
        push(bundles, last, bundle)
        bytes_left = bytes_left - #bundle
        return math.min((through - last) / count, bytes_left / #bundle)
      end)
    end
    answers[#answers + 1] = { tail, bundles }
  end
  return { math.min(redis.call('HLEN', markers), 1), answers }
end

-- Returns for each partition a flat list of its bundles' last offset, `received_ms` and bytes.
function calls.outlines()
  begin_read()
  local page_bytes, answers = number(), {}
  for stream in key do
    local from, left, bytes_left, outlines = argument(), number(), page_bytes, {}
    if left > 0 then
      walk(stream, from, function(last, bundle)
        local _, received_ms = read_struct(HEADER, bundle)
        push(outlines, last, received_ms)
        outlines[#outlines + 1], left, bytes_left = #bundle, left - 1, bytes_left - #bundle
        return math.min(left, bytes_left / #bundle)
      end)
    end
    answers[#answers + 1] = outlines
  end
  return answers
end

-- Returns a topic's heads or tails.
function calls.offsets()
  begin_log_read()
  return redis.call('GETRANGE', key(), 0, -1) or ''
end

-- Returns the values of some fields of a hash: markers or sizes.
function calls.fetch()
  begin_read()
  return fetch(key(), argument_list())
end

function calls.sizes()
  begin_read()
  return redis.call('HGETALL', key())
end

function calls.trim()
  begin_read()
  local stream, dedup_keys, tails, sizes, topic, slot = key(), key(), key(), key(), argument(), number()
  local before, through, max_events, max_bytes = number(), number(), number(), number()
  local events, bytes, tail, forgotten = 0, 0, 0, {}
  walk(stream, '-', function(last, bundle)
    local _, received_ms, count, has_keys = read_struct(HEADER, bundle)
    if received_ms >= before or last > through then
      return 0
    end
    local at, dedup_key = HEADER_BYTES + 1
    for _ = 1, count * has_keys do
      dedup_key, at = entry_at(bundle, at)
      forgotten[#forgotten + 1] = dedup_key
    end
    events, bytes, tail = events + count, bytes + #bundle, last
    return math.min((max_events - events) / count, (max_bytes - bytes) / #bundle)
  end)
  if events > 0 then
    redis.call('XTRIM', stream, 'MINID', digits(tail + 1))
    call_in_chunks('HDEL', dedup_keys, forgotten)
    redis.call('SETRANGE', tails, 8 * slot, struct.pack('>I8', tail))
    resize(sizes, topic, 'trimmed:', events, -bytes)
  end
  return events
end
