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

-- Checkpoints are two hashes by key: the bytes, and the rank of their writer.
function calls.checkpoints()
  begin_read()
  return fetch(key(), argument_list())
end

-- Takes triples of key, rank and bytes. A full server takes them too, as they let the log be trimmed.
function calls.put_checkpoints()
  begin_write_even_if_full()
  local values, ranks, names, new_ranks, new_values = key(), key(), {}, {}, {}
  for name in argument do
    names[#names + 1] = name
    push(new_ranks, name, argument())
    push(new_values, name, argument())
  end
  for at, held in ipairs(fetch(ranks, names)) do
    if held and tonumber(new_ranks[2 * at]) < tonumber(held) then
      return 0
    end
  end
  call_in_chunks('HSET', ranks, new_ranks)
  call_in_chunks('HSET', values, new_values)
  return 1
end

function calls.remove_checkpoints()
  begin_write_even_if_full()
  local values, ranks, names = key(), key(), argument_list()
  call_in_chunks('HDEL', values, names)
  call_in_chunks('HDEL', ranks, names)
end
