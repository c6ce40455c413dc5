local function area_of(address)
  return (read_struct('>I2', address))
end

-- Records the term as the shard's highest. False if a higher one has written.
local function enter(term)
  if tonumber(term) < number_at(state, 'writer-term') then
    return false
  end
  redis.call('HSET', state, 'writer-term', term)
  return true
end

local function list_changes(changes, addresses)
  local sequence, numbered = number_at(state, 'sequence'), {}
  for _, address in ipairs(addresses) do
    sequence = sequence + 1
    push(numbered, digits(sequence), address)
  end
  redis.call('HSET', state, 'sequence', digits(sequence))
  call_in_chunks('ZADD', changes, numbered)
end

-- Runs `write(tally)`, which stores records of one area. Returns how many were newer.
local function noting(dead, changes, write)
  local tally, noted, dying, lasting = { seen = 0, stored = 0, surplus = 0 }, {}, {}, {}
  function tally.note(address, expiry, old_expiry)
    noted[#noted + 1] = address
    if expiry ~= 0 then
      push(dying, digits(expiry), address)
    elseif old_expiry ~= 0 then
      push(lasting, address)
    end
  end
  write(tally)
  if noted[1] and area_of(noted[1]) == REPLICATED then
    list_changes(changes, noted)
  end
  call_in_chunks('ZREM', dead, lasting)
  call_in_chunks('ZADD', dead, dying)
  return tally.stored
end

-- Takes a hash, its index, and fields and values for each area. Returns how many it stored, or nil if deposed.
function calls.put()
  local even_if_full, term = number() == 1, argument()
  if even_if_full then
    begin_write_even_if_full()
  else
    begin_write()
  end
  if not enter(term) then
    return false
  end
  local dead, changes, stored = key(), key(), 0
  for _ = 1, number() do
    stored = stored + noting(dead, changes, function(tally)
      store(key(), key(), tally)
    end)
  end
  return stored
end

local function first_indexed(hash, index, from)
  return list_indexed(hash, index, from, '+', 1)[1] or false
end

-- The next two move records from a queue on the same server. They return how many they stored, and the
-- queue's next bucket or else its next indexed address. Nil if deposed.

-- Moves whole buckets of one slot, up to so many cells or bytes.
function calls.move_cells()
  begin_write_even_if_full()
  if not enter(argument()) then
    return false
  end
  local dead, changes, hash, index = key(), key(), key(), key()
  local pending, pending_index, pending_map, queue_state = key(), key(), key(), key()
  local first, to, limit, bytes_left = number(), number(), number(), number()
  local cells, bucket = list_cells(pending_map, first, to, limit)
  local values, count, moved = fetch(pending, cells), 0, 0
  for nth = 1, #cells do
    -- Full cells end the page early, where a bucket ends.
    if bytes_left <= 0 and bucket_of(cells[nth]) > bucket_of(cells[count]) then
      bucket = bucket_of(cells[nth])
      break
    elseif values[nth] then
      count, bytes_left = count + 1, bytes_left - #values[nth]
      cells[count], values[count] = cells[nth], values[nth]
    end
  end
  cells = { unpack(cells, 1, count) }
  local stored = noting(dead, changes, function(tally)
    store_packed(hash, index, cells, values, tally)
    moved = tally.seen
  end)
  if count > 0 then
    local from = bucket_of(cells[1])
    add_surplus(queue_state, redis.call('HDEL', pending, unpack(cells)) - moved)
    redis.call('SETRANGE', pending_map, from, string.rep('\0', bucket_of(cells[count]) - from + 1))
  end
  bucket = bucket or next_bucket(pending_map, to)
  return { stored, bucket or false, not bucket and first_indexed(pending, pending_index, '-') }
end

-- Moves a page of the records that one area has under their addresses.
function calls.move_indexed()
  begin_write_even_if_full()
  if not enter(argument()) then
    return false
  end
  local dead, changes, hash, index, pending, pending_index = key(), key(), key(), key(), key(), key()
  local past_the_area = argument()
  local addresses, records, left_out = read_range(pending, pending_index, argument(), argument(), number(), number())
  local last = addresses[#addresses]
  local stored = noting(dead, changes, function(tally)
    store_indexed(hash, index, addresses, records, tally)
  end)
  if last then
    call_in_chunks('HDEL', pending, addresses)
    redis.call('ZREMRANGEBYLEX', pending_index, '[' .. addresses[1], '[' .. last)
  end
  return { stored, false, left_out or first_indexed(pending, pending_index, past_the_area) }
end

function calls.replicated_changes()
  begin_read()
  local changes, hash = key(), key()
  local after, limit, max_bytes = argument(), number(), number()
  local function sequence_of(address)
    return address and digits(tonumber(redis.call('ZSCORE', changes, address))) or after
  end
  local addresses, records, more = read_page(hash, limit, max_bytes, function(last)
    local from = '(' .. sequence_of(last)
    return redis.call('ZRANGEBYSCORE', changes, from, '+inf', 'LIMIT', 0, SCAN_CHUNK)
  end)
  local head = number_at(state, 'sequence')
  local go_on_from = more and sequence_of(addresses[#addresses]) or head
  return { addresses, records, go_on_from, head, number_at(state, 'horizon') }
end

-- Takes the replicated hash and its index, then those of each of the shard's slots in order.
-- Returns how many records went, or nil if deposed.
function calls.collect()
  begin_write_even_if_full()
  if not enter(argument()) then
    return false
  end
  local dead, changes = key(), key()
  local before, limit = argument(), argument()
  local addresses = redis.call('ZRANGEBYSCORE', dead, '-inf', '(' .. before, 'LIMIT', 0, limit)
  for _, address in ipairs(addresses) do
    local area, hash_at = area_of(address), keys_taken + 1
    if area == REPLICATED then
      local sequence = tonumber(redis.call('ZSCORE', changes, address)) or 0
      redis.call('HSET', state, 'horizon', digits(math.max(sequence, number_at(state, 'horizon'))))
      redis.call('ZREM', changes, address)
    else
      hash_at = hash_at + 2 + 2 * math.floor(area / shards)
    end
    remove(KEYS[hash_at], KEYS[hash_at + 1], { address })
  end
  call_in_chunks('ZREM', dead, addresses)
  return #addresses
end
