-- A subscription's cursors are a hash of numbered parts, with the fields `first` and `version`, and a
-- sorted set of the parts by the version that wrote them.

function calls.changes()
  begin_read()
  local parts, index, since = key(), key(), argument()
  local first, version, known = number_at(parts, 'first'), number_at(parts, 'version'), tonumber(since)
  local is_whole = known == 0 or known < first or known > version
  local changed = redis.call('ZRANGEBYSCORE', index, is_whole and '-inf' or '(' .. since, '+inf')
  return { version, is_whole and 1 or 0, changed, fetch(parts, changed) }
end

-- Takes pairs of number and part.
function calls.put()
  begin_write_even_if_full()
  local parts, index, replaces, version = key(), key(), number(), argument()
  if replaces ~= number_at(parts, 'version') then
    return 0
  end
  local fields, scores = { 'version', version }, {}
  if replaces == 0 then
    push(fields, 'first', version)
  end
  for part in argument do
    push(fields, part, argument())
    push(scores, version, part)
  end
  call_in_chunks('ZADD', index, scores)
  call_in_chunks('HSET', parts, fields)
  return 1
end

-- HDEL and ZREM, so that the ACL need not allow DEL.
function calls.forget()
  begin_write_even_if_full()
  local parts, index = key(), key()
  local fields = redis.call('HKEYS', parts)
  call_in_chunks('HDEL', parts, fields)
  call_in_chunks('ZREM', index, fields)
end
