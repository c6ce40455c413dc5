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

function calls.depth()
  begin_read()
  return redis.call('HLEN', key()) + number_at(state, 'surplus')
end
