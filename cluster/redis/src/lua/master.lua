local SHARED = 65535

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

local function expiry_of(record)
  return (read_struct('>I8', record, 18))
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

-- Stores records of one area, and returns how many were newer.
local function store(dead, changes, hash, index, addresses, records)
  local dying, lasting = {}, {}
  local newer = index_newer(hash, index, addresses, records, function(address, record, old)
    local expires_at = expiry_of(record)
    if expires_at ~= 0 then
      push(dying, digits(expires_at), address)
    elseif old and expiry_of(old) ~= 0 then
      push(lasting, address)
    end
  end)
  call_in_chunks('ZREM', dead, lasting)
  call_in_chunks('ZADD', dead, dying)
  if newer[1] and area_of(newer[1]) == SHARED then
    list_changes(changes, newer)
  end
  call_in_chunks('HSET', hash, newer)
  return #newer / 2
end

-- Takes an indexed hash and its entries for each area. Returns how many it stored, or nil if deposed.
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
    stored = stored + store(dead, changes, key(), key(), argument_list(), argument_list())
  end
  return stored
end

-- Moves a page of one area from a queue on the same server. Takes the area's indexed hash and the queue's.
-- Returns how many it stored and the next pending address, or nil if deposed.
function calls.move()
  begin_write_even_if_full()
  if not enter(argument()) then
    return false
  end
  local dead, changes, hash, index, pending, pending_index = key(), key(), key(), key(), key(), key()
  local past_the_area = argument()
  local addresses, records, more = read_range(pending, pending_index)
  local stored, last = store(dead, changes, hash, index, addresses, records), addresses[#addresses]
  if last then
    call_in_chunks('HDEL', pending, addresses)
    redis.call('ZREMRANGEBYLEX', pending_index, '[' .. addresses[1], '[' .. last)
  end
  local from = more and '(' .. last or past_the_area
  return { stored, redis.call('ZRANGEBYLEX', pending_index, from, '+', 'LIMIT', 0, 1) }
end

function calls.shared_changes()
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

-- Takes the shared indexed hash, then that of each of the shard's slots in order.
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
    local area, hash_at = area_of(address), keys_taken + 1
    if area == SHARED then
      local sequence = tonumber(redis.call('ZSCORE', changes, address)) or 0
      redis.call('HSET', state, 'horizon', digits(math.max(sequence, number_at(state, 'horizon'))))
      redis.call('ZREM', changes, address)
    else
      hash_at = hash_at + 2 + 2 * math.floor(area / shards)
    end
    redis.call('HDEL', KEYS[hash_at], address)
    redis.call('ZREM', KEYS[hash_at + 1], address)
  end
  call_in_chunks('ZREM', dead, addresses)
  return #addresses
end
