-- The markers are a hash from a slot and the digest of a user's id to the time up to which that
-- user is erased.

-- For each event, the field of its user's marker and a time.
local ORIGIN, ORIGIN_BYTES = '>c18I8', 26
-- For each bundle: its slot, the epoch, the cap, its count of events and whether any has a dedup key.
local TERMS, TERMS_BYTES = '>I2I8I8I2B', 21
local FENCED, FULL = -1, -2
local ERASURES = 'erasures'
-- Heads that lie this close are written in one command, with the bytes between them.
local MAX_GAP_SLOTS = 16

-- Says, by number, which events an erasure refuses.
local function erased_among(markers, origins)
  local fields, times, erased = {}, {}, {}
  for at = 1, #origins / ORIGIN_BYTES do
    fields[at], times[at] = read_struct(ORIGIN, origins, (at - 1) * ORIGIN_BYTES + 1)
  end
  for at, erased_at in ipairs(fetch(markers, fields)) do
    erased[at] = erased_at and times[at] <= tonumber(erased_at) or nil
  end
  return erased
end

-- Adds a bundle's dedup keys to `list`, the empty ones too.
local function list_dedup_keys(bundle, list)
  local _, _, count = read_struct(HEADER, bundle)
  local at = HEADER_BYTES + 1
  for place = #list + 1, #list + count do
    list[place], at = entry_at(bundle, at)
  end
  return list
end

-- Notes the offset of each dedup key in a stored bundle.
local function recall(offsets, stream, id)
  for _, entry in ipairs(redis.call('XRANGE', stream, id, id)) do
    local dedup_keys = list_dedup_keys(entry[2][2], {})
    for position, dedup_key in ipairs(dedup_keys) do
      offsets[dedup_key] = tonumber(id) - #dedup_keys + position
    end
  end
end

local function without(bundle, repeats)
  local format, received_ms, count = read_struct(HEADER, bundle)
  local kept, at, next_repeat, has_keys = { '' }, HEADER_BYTES + 1, 1, 0
  for position = 1, count do
    local dedup_key, next_at = entry_at(bundle, at)
    if position == repeats[next_repeat] then
      next_repeat = next_repeat + 2
    else
      kept[#kept + 1], has_keys = bundle:sub(at, next_at - 1), dedup_key == '' and has_keys or 1
    end
    at = next_at
  end
  kept[1] = struct.pack(HEADER, format, received_ms, #kept - 1, has_keys)
  return table.concat(kept)
end

-- `slots` rise. `old` holds the heads from the first of them on.
local function write_heads(heads, old, first_slot, slots, head_of)
  local pieces, start = {}, slots[1]
  for at, slot in ipairs(slots) do
    local following = slots[at + 1]
    pieces[#pieces + 1] = struct.pack('>I8', head_of[slot])
    if not following or following - slot > MAX_GAP_SLOTS then
      redis.call('SETRANGE', heads, 8 * start, table.concat(pieces))
      pieces, start = {}, following
    elseif following > slot + 1 then
      pieces[#pieces + 1] = old:sub(8 * (slot + 1 - first_slot) + 1, 8 * (following - first_slot))
    end
  end
end

-- Looks up, for all of a topic's bundles at once, what may keep their events out.
local function new_filter(shard, dedup_hash, bundles, terms, origins)
  local dedup_keys = {}
  for at, bundle in ipairs(bundles) do
    if terms:byte(at * TERMS_BYTES) == 1 then
      list_dedup_keys(bundle, dedup_keys)
    end
  end
  return {
    erased = shard.has_markers and erased_among(shard.markers, origins) or {},
    dedup_keys = dedup_keys,
    stored_in = fetch(dedup_hash, dedup_keys),
    offsets = {},
    -- Pairs of a dedup key and its bundle's id.
    new_keys = {},
  }
end

-- Takes the bundle that follows so many events and dedup keys. Returns how many of its events may
-- follow `head`. If there are others, it also returns pairs of their position and the offset of
-- what they repeat, which is 0 for an erased user's.
local function split_repeats(filter, events_before, keys_before, count, has_keys, stream, head)
  local offsets, new_keys, kept, repeats = filter.offsets, filter.new_keys, 0, nil
  for position = 1, count do
    local earlier, at = filter.erased[events_before + position] and 0, keys_before + position
    local dedup_key = has_keys == 1 and filter.dedup_keys[at] or ''
    if not earlier and dedup_key ~= '' then
      if filter.stored_in[at] and not offsets[dedup_key] then
        recall(offsets, stream, filter.stored_in[at])
      end
      earlier = offsets[dedup_key]
      if not earlier then
        offsets[dedup_key] = head + kept + 1
        push(new_keys, dedup_key, '')
      end
    end
    if earlier then
      repeats = repeats or {}
      push(repeats, position, earlier)
    else
      kept = kept + 1
    end
  end
  return kept, repeats
end

-- Takes one topic's bundles, by rising slot, and a stream for each slot. Most bundles are small, so
-- what they need is read and written once for all of them.
local function append_to(topic, shard, answers, all_repeats)
  local heads, dedup_hash, terms, origins = key(), key(), argument(), argument()
  local bundles, first_slot = argument_list(), read_struct('>I2', terms)
  local last_slot = read_struct('>I2', terms, #terms - TERMS_BYTES + 1)
  local epochs, old_heads = slot_bytes(shard.fences, first_slot, last_slot), slot_bytes(heads, first_slot, last_slot)
  local filter = new_filter(shard, dedup_hash, bundles, terms, origins)
  local new_keys, is_any_erased = filter.new_keys, next(filter.erased)
  local slots, head_of, events_seen, keys_seen, events, bytes = {}, {}, 0, 0, 0, 0
  local current_slot, stream, fence, head

  for at, bundle in ipairs(bundles) do
    local slot, epoch, cap, count, has_keys = read_struct(TERMS, terms, (at - 1) * TERMS_BYTES + 1)
    if slot ~= current_slot then
      local place = 8 * (slot - first_slot) + 1
      current_slot, stream = slot, key()
      fence, head = read_struct('>I8', epochs, place), read_struct('>I8', old_heads, place)
    end
    local is_full = shard.is_full or shard.log_bytes >= cap
    local refusal, first_new = epoch ~= fence and FENCED or is_full and FULL, #new_keys + 1
    local kept, repeats = refusal and 0 or count, nil
    if not refusal and (has_keys == 1 or is_any_erased) then
      kept, repeats = split_repeats(filter, events_seen, keys_seen, count, has_keys, stream, head)
    end
    if repeats then
      push(all_repeats, #answers + 1, repeats)
      bundle = without(bundle, repeats)
    end
    if kept > 0 then
      head, events, bytes = head + kept, events + kept, bytes + #bundle
      local id = string.format('%d', head)
      redis.call('XADD', stream, id, 'b', bundle)
      for value_at = first_new + 1, #new_keys, 2 do
        new_keys[value_at] = id
      end
      if not head_of[slot] then
        slots[#slots + 1] = slot
      end
      head_of[slot] = head
    end
    answers[#answers + 1], events_seen, keys_seen = refusal or head, events_seen + count, keys_seen + count * has_keys
  end

  if events > 0 then
    write_heads(heads, old_heads, first_slot, slots, head_of)
    call_in_chunks('HSET', dedup_hash, new_keys)
    resize(shard.sizes, topic, 'appended:', events, bytes)
  end
end

-- Returns for each bundle FENCED, FULL or its partition's head, and the repeats by bundle's number.
function calls.append()
  local is_full = begin_write_noting_room()
  local shard, answers, repeats = { fences = key(), sizes = key(), markers = key() }, {}, {}
  shard.log_bytes, shard.has_markers = number_at(state, 'log_bytes'), redis.call('HLEN', shard.markers) > 0
  for topic in argument do
    -- The note of an erasure is part of a removal.
    shard.is_full = is_full and topic ~= ERASURES
    append_to(topic, shard, answers, repeats)
  end
  return { answers, repeats }
end

-- Returns 0 if it is fenced. It is a removal, so a full server takes it.
function calls.erase()
  begin_write_even_if_full()
  local fences, markers, slot, epoch = key(), key(), number(), number()
  if epoch ~= slot_number(fences, slot) then
    return 0
  end
  local field, at_ms = argument(), argument()
  if tonumber(at_ms) >= number_at(markers, field) then
    redis.call('HSET', markers, field, at_ms)
  end
  return 1
end
