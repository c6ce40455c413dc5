-- Every write passes here, and Redis defines a script's functions anew for each call. So this one
-- has a script to itself.

-- Returns the positions, from 0, of the sorted claims that are below their fence. Nil if one is above.
local function fenced_among(claims, fences)
  local fenced = {}
  if claims ~= '' then
    local first_slot = read_struct(CLAIM, claims)
    local bytes = slot_bytes(fences, first_slot, (read_struct(CLAIM, claims, #claims - CLAIM_BYTES + 1)))
    local read, start = read_struct, 1 - 8 * first_slot
    for at = 1, #claims, CLAIM_BYTES do
      local slot, epoch = read(CLAIM, claims, at)
      local fence = read('>I8', bytes, start + 8 * slot)
      if epoch ~= fence then
        if epoch > fence then
          return nil
        end
        push(fenced, (at - 1) / CLAIM_BYTES)
      end
    end
  end
  return fenced
end

-- Returns nil for a gap, else the positions of the fenced claims and then whether the server is full.
-- It takes the batch only if none is fenced, and the caller sends it again without them.
function calls.ship()
  local hash, index, fences, batches = key(), key(), key(), key()
  local session, batch = argument(), argument()
  -- It reads by a write, which a full server refuses and which WAIT covers.
  local last, full = redis.pcall('HINCRBY', batches, session, '0'), 0
  if type(last) == 'table' then
    begin_read()
    last, full = redis.call('HINCRBY', batches, session, '0'), 1
  end
  local ahead = tonumber(batch) - last
  local fenced = ahead <= 1 and fenced_among(argument(), fences)
  if fenced and #fenced == 0 and ahead >= 0 then
    local tally = { seen = 0, stored = 0, surplus = 0 }
    store(hash, index, tally)
    add_surplus(state, tally.surplus)
    redis.call('HSET', batches, session, batch)
  elseif last == 0 then
    redis.call('HDEL', batches, session)
  end
  if fenced then
    push(fenced, full)
  end
  return fenced
end
