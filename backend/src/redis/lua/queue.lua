-- Returns the positions, from 0, of the claims that are below their fence.
function calls.raise_fences()
  begin_write_even_if_full()
  local fences, below = key(), {}
  for position = 0, number() - 1 do
    local slot, epoch = argument(), argument()
    if number_at(fences, slot) > tonumber(epoch) then
      push(below, position)
    else
      redis.call('HSET', fences, slot, epoch)
    end
  end
  return below
end

-- Takes the claims, then the entries, each with its claim's position or -1 for a shared key.
-- Returns the positions, from 0, of the fenced claims, or nil for a gap.
function calls.ship()
  begin_write()
  local hash, index, fences, batches = key(), key(), key(), key()
  local session, batch = argument(), argument()
  local ahead = tonumber(batch) - number_at(batches, session)
  if ahead < 0 then
    return {}
  elseif ahead > 1 then
    return false
  end

  local slots, epochs = {}, {}
  for position = 1, number() do
    slots[position] = argument()
    epochs[position] = number()
  end
  local fence_of, fenced, is_fenced = fetch(fences, slots), {}, {}
  for position, slot in ipairs(slots) do
    local fence = tonumber(fence_of[slot]) or 0
    if epochs[position] > fence then
      return false
    elseif epochs[position] < fence then
      push(fenced, position - 1)
      is_fenced[position - 1] = true
    end
  end

  local addresses, records = {}, {}
  for _ = 1, number() do
    local claim, address, record = number(), argument(), argument()
    if not is_fenced[claim] then
      push(addresses, address)
      push(records, record)
    end
  end
  call_in_chunks('HSET', hash, index_newer(hash, index, addresses, records))
  redis.call('HSET', batches, session, batch)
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

-- Takes each address with the 16 bytes of its flushed version.
function calls.remove()
  begin_read()
  local hash, index = key(), key()
  local addresses, versions, unchanged = {}, {}, {}
  for position = 1, number() do
    addresses[position] = argument()
    versions[position] = argument()
  end
  local pending = fetch(hash, addresses)
  for position, address in ipairs(addresses) do
    if pending[address] and pending[address]:sub(2, 17) == versions[position] then
      push(unchanged, address)
    end
  end
  call_in_chunks('HDEL', hash, unchanged)
  call_in_chunks('ZREM', index, unchanged)
end

function calls.depth()
  begin_read()
  return redis.call('HLEN', key())
end
