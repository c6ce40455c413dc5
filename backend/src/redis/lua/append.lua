-- A slot's markers are a hash from the digest of a user's id to the time up to which it is erased.

-- The origins of a bundle's events come in one string: each one's user's digest, and a time.
local ORIGIN, ORIGIN_BYTES = '>c16I8', 24
-- What comes with each bundle: its slot, the epoch, the cap, and the numbers of its partition and
-- of its topic.
local TERMS = '>I2I8I8I4I4'
local FENCED, FULL = -1, -2

-- Says, by position, which events an erasure refuses. Nil if the slot has no markers.
local function erased_among(markers, origins)
  if redis.call('HLEN', markers) == 0 then
    return nil
  end
  local digests, times, erased = {}, {}, {}
  for at = 1, #origins / ORIGIN_BYTES do
    digests[at], times[at] = read_struct(ORIGIN, origins, (at - 1) * ORIGIN_BYTES + 1)
  end
  for at, erased_at in ipairs(fetch(markers, digests)) do
    erased[at] = erased_at and times[at] <= tonumber(erased_at)
  end
  return erased
end

-- Notes the once-keys of the events that may follow `head`. If there are others, it returns pairs of
-- their position and the offset of what they repeat, which is 0 for an erased user's.
local function sift(bundle, count, head, once_keys, erased)
  local at, repeats, once = HEADER_BYTES + 1, nil
  for position = 1, count do
    once, at = entry_at(bundle, at)
    local earlier = erased and erased[position] and 0
    if not earlier and once ~= '' and redis.call('HSETNX', once_keys, once, struct.pack('>I8', head + 1)) == 0 then
      earlier = read_struct('>I8', redis.call('HGET', once_keys, once))
    end
    if earlier then
      repeats = repeats or {}
      push(repeats, position, earlier)
    else
      head = head + 1
    end
  end
  return repeats
end

local function without(bundle, repeats)
  local format, received_ms, count = read_struct(HEADER, bundle)
  local kept, at, next_repeat, has_keys = { '' }, HEADER_BYTES + 1, 1, 0
  for position = 1, count do
    local once, next_at = entry_at(bundle, at)
    if position == repeats[next_repeat] then
      next_repeat = next_repeat + 2
    else
      kept[#kept + 1], has_keys = bundle:sub(at, next_at - 1), once == '' and has_keys or 1
    end
    at = next_at
  end
  kept[1] = struct.pack(HEADER, format, received_ms, #kept - 1, has_keys)
  return table.concat(kept), #kept - 1
end

-- Returns for each bundle FENCED, FULL or its partition's head, and the repeats by bundle's number.
-- Most bundles are small, so what they need is read and written once for all of them.
function calls.append()
  begin_write()
  local fences, heads, sizes, answers, all_repeats = key(), key(), key(), {}, {}
  local first_slot, last_slot, topics, partitions = number(), number(), argument_list(), argument_list()
  local epochs, head_of = fence_bytes(fences, first_slot, last_slot), fetch(heads, partitions)
  local shard = redis.call('HMGET', state, 'has_markers', 'log_bytes')
  local log_bytes, new_heads, events_of, bytes_of = tonumber(shard[2]) or 0, {}, {}, {}
  local keys, first_key, first_argument = KEYS, keys_taken, arguments_taken
  for at = 1, (#ARGV - first_argument) / 3 do
    local from = first_argument + 3 * at - 2
    local slot, epoch, cap, partition, topic = read_struct(TERMS, ARGV[from])
    if epoch ~= read_struct('>I8', epochs, 8 * (slot - first_slot) + 1) then
      answers[at] = FENCED
    elseif log_bytes >= cap then
      answers[at] = FULL
    else
      -- Each partition has three keys: its stream, its once-keys and its slot's markers.
      local bundle, stream_at = ARGV[from + 2], first_key + 3 * partition - 2
      local head, _, _, count, has_keys = tonumber(head_of[partition]) or 0, read_struct(HEADER, bundle)
      local erased = shard[1] and erased_among(keys[stream_at + 2], ARGV[from + 1])
      local repeats = (erased or has_keys == 1) and sift(bundle, count, head, keys[stream_at + 1], erased)
      if repeats then
        push(all_repeats, at, repeats)
        bundle, count = without(bundle, repeats)
      end
      if count > 0 then
        head = head + count
        local id = string.format('%d', head)
        redis.call('XADD', keys[stream_at], id, 'b', bundle)
        head_of[partition] = head
        push(new_heads, partitions[partition], id)
        events_of[topic], bytes_of[topic] = (events_of[topic] or 0) + count, (bytes_of[topic] or 0) + #bundle
      end
      answers[at] = head
    end
  end
  call_in_chunks('HSET', heads, new_heads)
  for topic, events in pairs(events_of) do
    resize(sizes, topics[topic], 'appended:', events, bytes_of[topic])
  end
  return { answers, all_repeats }
end

-- Returns 0 if it is fenced. It is a removal, so a full server takes it.
function calls.erase()
  begin_write_even_if_full()
  local fences, markers, slot, epoch = key(), key(), number(), number()
  if epoch ~= fence_of(fences, slot) then
    return 0
  end
  local digest, at_ms = argument(), argument()
  redis.call('HSET', state, 'has_markers', '1')
  if tonumber(at_ms) >= number_at(markers, digest) then
    redis.call('HSET', markers, digest, at_ms)
  end
  return 1
end
