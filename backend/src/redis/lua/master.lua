local SHARED = 65535

local function area_of(address)
  return (struct.unpack('>I2', address))
end

-- Records the term as the shard's highest. False if a higher one has written.
local function enter(term)
  if tonumber(term) < number_at(state, 'writer-term') then
    return false
  end
  redis.call('HSET', state, 'writer-term', term)
  return true
end

local function list_deaths(dead, newer)
  local seen, dying, lasting = {}, {}, {}
  -- Backwards, because only the last record of an address stays.
  for position = #newer - 1, 1, -2 do
    local address = newer[position]
    if not seen[address] then
      seen[address] = true
      local expires_at = struct.unpack('>I8', newer[position + 1], 18)
      if expires_at == 0 then
        push(lasting, address)
      else
        push(dying, digits(expires_at), address)
      end
    end
  end
  call_in_chunks('ZREM', dead, lasting)
  call_in_chunks('ZADD', dead, dying)
end

local function list_changes(changes, newer)
  local sequence, numbered = number_at(state, 'sequence'), {}
  for position = 1, #newer, 2 do
    sequence = sequence + 1
    push(numbered, digits(sequence), newer[position])
  end
  redis.call('HSET', state, 'sequence', digits(sequence))
  call_in_chunks('ZADD', changes, numbered)
end

-- Takes a shelf and its entries for each area. Returns how many it stored, or nil if deposed.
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
    local hash, index, addresses, records = key(), key(), {}, {}
    for position = 1, number() do
      addresses[position] = argument()
      records[position] = argument()
    end
    local newer = index_newer(hash, index, addresses, records)
    list_deaths(dead, newer)
    if area_of(addresses[1]) == SHARED then
      list_changes(changes, newer)
    end
    call_in_chunks('HSET', hash, newer)
    stored = stored + #newer / 2
  end
  return stored
end

function calls.shared_changes()
  begin_read()
  local changes, hash = key(), key()
  local after, limit, max_bytes = argument(), number(), number()
  local function sequence_of(address)
    return address and digits(tonumber(redis.call('ZSCORE', changes, address))) or after
  end
  local entries, more = read_page(hash, limit, max_bytes, function(last)
    local from = '(' .. sequence_of(last)
    return redis.call('ZRANGEBYSCORE', changes, from, '+inf', 'LIMIT', 0, SCAN_CHUNK)
  end)
  local head = number_at(state, 'sequence')
  local go_on_from = more and sequence_of(entries[#entries - 1]) or head
  return { entries, go_on_from, head, number_at(state, 'horizon') }
end

-- Takes the shared shelf, then that of each of the shard's slots in order.
-- Returns how many records went, or nil if deposed.
function calls.collect()
  begin_write_even_if_full()
  if not enter(argument()) then
    return false
  end
  local dead, changes = key(), key()
  local before, limit, shards = argument(), argument(), number()
  local addresses = redis.call('ZRANGEBYSCORE', dead, '-inf', '(' .. before, 'LIMIT', 0, limit)
  for _, address in ipairs(addresses) do
    local area, shelf = area_of(address), keys_taken + 1
    if area == SHARED then
      local sequence = tonumber(redis.call('ZSCORE', changes, address)) or 0
      redis.call('HSET', state, 'horizon', digits(math.max(sequence, number_at(state, 'horizon'))))
      redis.call('ZREM', changes, address)
    else
      shelf = shelf + 2 + 2 * math.floor(area / shards)
    end
    redis.call('HDEL', KEYS[shelf], address)
    redis.call('ZREM', KEYS[shelf + 1], address)
  end
  call_in_chunks('ZREM', dead, addresses)
  return #addresses
end
