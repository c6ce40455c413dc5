-- A document is a hash with the field `version`, and one that each call names. It is bounded, and a
-- full server must let a task be removed or a campaign be paused, so it takes all writes.

function calls.version()
  begin_read()
  return number_at(key(), 'version')
end

function calls.get()
  begin_confirmed_read()
  return redis.call('HGET', key(), argument())
end

function calls.put()
  begin_write_even_if_full()
  local document, field, replaces, version, body = key(), argument(), number(), argument(), argument()
  if replaces ~= number_at(document, 'version') then
    return 0
  end
  redis.call('HSET', document, 'version', version, field, body)
  return 1
end
