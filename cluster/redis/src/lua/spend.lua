-- Reads what `bookings.lua` has added up.

-- Returns a page of accounts, and for each of them in turn the counters that were asked for.
function calls.spend()
  begin_read()
  local hash, index, from, limit, counters = key(), key(), argument(), argument(), argument_list()
  local accounts, fields = redis.call('ZRANGEBYLEX', index, from, '+', 'LIMIT', 0, limit), {}
  for _, account in ipairs(accounts) do
    for _, counter in ipairs(counters) do
      push(fields, field_of(counter, account))
    end
  end
  return { accounts, fetch(hash, fields) }
end

-- Returns the hours of each account that was asked for.
function calls.hours()
  begin_read()
  local periods, found = take_periods(), {}
  for at = 1, number() do
    local day, account = argument(), argument()
    found[at] = redis.call('HGET', periods[day].hash, field_of('hours', account))
  end
  return found
end

-- Returns the names of those periods that have any account.
function calls.with_spend()
  begin_read()
  local found = {}
  for name, period in pairs(take_periods()) do
    if #redis.call('ZRANGEBYLEX', period.index, '-', '+', 'LIMIT', 0, 1) > 0 then
      push(found, name)
    end
  end
  return found
end

-- Sets the counters of each account that the period does not list yet.
function calls.open()
  begin_write_even_if_full()
  local hash, index, counters = key(), key(), argument_list()
  for _ = 1, number() do
    local account, writes = argument(), {}
    for _, counter in ipairs(counters) do
      push(writes, field_of(counter, account), argument())
    end
    if redis.call('ZADD', index, 0, account) == 1 then
      call_in_chunks('HSET', hash, writes)
    end
  end
  return 0
end
