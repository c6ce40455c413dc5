-- A task's progress is a hash from slot to watermark. It is bounded, so a full server takes all writes.

function calls.progress()
  begin_read()
  return redis.call('HGETALL', key())
end

-- Takes pairs of slot and watermark. A watermark may be negative, so an absent one is not 0.
function calls.raise_progress()
  begin_write_even_if_full()
  local watermarks = key()
  for slot in argument do
    local watermark, stored = argument(), redis.call('HGET', watermarks, slot)
    if not stored or tonumber(watermark) > tonumber(stored) then
      redis.call('HSET', watermarks, slot, watermark)
    end
  end
end

-- HDEL, so that the ACL need not allow DEL.
function calls.forget_progress()
  begin_write_even_if_full()
  local watermarks = key()
  call_in_chunks('HDEL', watermarks, redis.call('HKEYS', watermarks))
end
