-- Claims come in one string: two bytes of slot and eight of epoch for each.
local CLAIM, CLAIM_BYTES = '>I2I8', 10

-- Returns the positions, from 0, of the claims that are below their fence.
function calls.raise_fences()
  begin_write_even_if_full()
  local fences, claims, below = key(), argument(), {}
  for position = 0, #claims / CLAIM_BYTES - 1 do
    local slot, epoch = read_struct(CLAIM, claims, position * CLAIM_BYTES + 1)
    if slot_number(fences, slot) > epoch then
      push(below, position)
    else
      redis.call('SETRANGE', fences, 8 * slot, struct.pack('>I8', epoch))
    end
  end
  return below
end

-- As the above, for sorted claims, and nil if one is above its fence.
local function fenced_among(claims, fences)
  local fenced = {}
  if claims ~= '' then
    local first_slot = read_struct(CLAIM, claims)
    local bytes = slot_bytes(fences, first_slot, (read_struct(CLAIM, claims, #claims - CLAIM_BYTES + 1)))
    for position = 0, #claims / CLAIM_BYTES - 1 do
      local slot, epoch = read_struct(CLAIM, claims, position * CLAIM_BYTES + 1)
      local fence = read_struct('>I8', bytes, 8 * (slot - first_slot) + 1)
      if epoch > fence then
        return nil
      elseif epoch < fence then
        push(fenced, position)
      end
    end
  end
  return fenced
end

-- Returns nil for a gap, else the positions of the fenced claims and then whether the server is full.
-- It takes the batch only if none is fenced, and the caller sends it again without them.
function calls.ship()
  local full = begin_write_noting_room() and 1 or 0
  local hash, index, fences, batches = key(), key(), key(), key()
  local session, batch = argument(), argument()
  local ahead = tonumber(batch) - number_at(batches, session)
  local fenced = ahead <= 1 and fenced_among(argument(), fences)
  if not fenced then
    return false
  elseif #fenced == 0 and ahead >= 0 then
    call_in_chunks('HSET', hash, index_newer(hash, index, argument_list(), argument_list()))
    redis.call('HSET', batches, session, batch)
  end
  push(fenced, full)
  return fenced
end

function calls.resume()
  begin_write_even_if_full()
  local batches, session, batch = key(), argument(), argument()
  if tonumber(batch) > number_at(batches, session) then
    redis.call('HSET', batches, session, batch)
  end
end

function calls.forget_batches()
  begin_read()
  redis.call('HDEL', key(), argument())
end

-- Takes the addresses, and then their flushed versions in one string.
function calls.remove()
  begin_read()
  local hash, index = key(), key()
  local addresses, versions, unchanged = argument_list(), argument(), {}
  for at, pending in ipairs(fetch(hash, addresses)) do
    if pending then
      local major, minor = read_struct('>I8I8', pending, 2)
      local flushed_major, flushed_minor = read_struct('>I8I8', versions, 16 * at - 15)
      if major == flushed_major and minor == flushed_minor then
        push(unchanged, addresses[at])
      end
    end
  end
  call_in_chunks('HDEL', hash, unchanged)
  call_in_chunks('ZREM', index, unchanged)
end

function calls.depth()
  begin_read()
  return redis.call('HLEN', key())
end
