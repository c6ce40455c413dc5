-- A task's progress is a hash from slot to mark. It is bounded, so a full server takes all writes.

function calls.progress()
  begin_read()
  return redis.call('HGETALL', key())
end

-- Takes pairs of slot and mark. A mark may be negative, so an absent one is not 0.
function calls.raise_progress()
  begin_write_even_if_full()
  local marks = key()
  for slot in argument do
    local mark, stored = argument(), redis.call('HGET', marks, slot)
    if not stored or tonumber(mark) > tonumber(stored) then
      redis.call('HSET', marks, slot, mark)
    end
  end
end

-- HDEL, so that the ACL need not allow DEL.
function calls.forget_progress()
  begin_write_even_if_full()
  local marks = key()
  call_in_chunks('HDEL', marks, redis.call('HKEYS', marks))
end
