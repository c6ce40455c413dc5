-- The fields of the state hash that the arguments name.
function calls.get()
  begin_read()
  return redis.call('HMGET', state, unpack(ARGV, 2))
end

-- Takes pairs of field and value.
local function set_absent()
  for field in argument do
    redis.call('HSETNX', state, field, argument())
  end
end

function calls.create()
  begin_write_even_if_full()
  set_absent()
  if ON_KVROCKS then
    redis.call('HSET', state, 'kvrocks', '1')
  end
  return redis.call('HGET', state, 'cluster')
end

-- Returns whether the data has the other kind of server's layout. In format 1 both had the same.
function calls.is_copied()
  begin_read()
  local is_for_kvrocks = number_at(state, 'kvrocks') == 1
  return number_at(state, 'format') > 1 and is_for_kvrocks ~= ON_KVROCKS and 1 or 0
end

function calls.table()
  begin_confirmed_read()
  return redis.call('HGET', state, 'table')
end

-- Returns whether it stored the table, or nil if deposed.
function calls.put_table()
  begin_write_even_if_full()
  if number() ~= number_at(state, 'leader-term') then
    return false
  elseif number() ~= number_at(state, 'table-version') then
    return 0
  end
  local version, encoded = argument(), argument()
  redis.call('HSET', state, 'table-version', version, 'table', encoded)
  return 1
end

function calls.seize()
  begin_write_even_if_full()
  local seen_term, seen_beat, term = number(), number(), argument()
  local unchanged = seen_term == number_at(state, 'leader-term')
    and seen_beat == number_at(state, 'leader-beat')
  local wins = unchanged and tonumber(term) > seen_term
  if wins then
    redis.call('HSET', state, 'leader-term', term, 'leader-beat', '1')
  end
  set_absent()
  return wins and 1 or 0
end

-- Returns nil if deposed.
function calls.renew_leadership()
  begin_write_even_if_full()
  local beat = number_at(state, 'leader-beat')
  if number() ~= number_at(state, 'leader-term') or beat == 0 then
    return false
  end
  return redis.call('HSET', state, 'leader-beat', digits(beat + 1))
end

function calls.resign()
  begin_write_even_if_full()
  if number() == number_at(state, 'leader-term') then
    redis.call('HSET', state, 'leader-beat', '0')
  end
end

function calls.put_flush_report()
  begin_write_even_if_full()
  redis.call('HSET', state, 'flush-report', argument())
end

-- Takes the format, and whether this side keeps the note that older data may be left.
function calls.begin_upgrade()
  begin_write_even_if_full()
  local format, notes = argument(), number() == 1
  if number_at(state, 'format') < tonumber(format) then
    redis.call('HSET', state, 'format', format)
    if notes then
      redis.call('HSET', state, 'upgrading', '1')
    end
  end
end

function calls.begin_refiling()
  begin_write_even_if_full()
  local cluster = argument()
  if cluster ~= redis.call('HGET', state, 'cluster') then
    redis.call('HSET', state, 'cluster', cluster, 'upgrading', '1')
  end
end

-- Takes the term and the cluster's description. Returns nil unless both are the stored ones.
function calls.end_refiling()
  begin_write_even_if_full()
  if number() ~= number_at(state, 'leader-term') or argument() ~= redis.call('HGET', state, 'cluster') then
    return false
  end
  return redis.call('HDEL', state, 'upgrading')
end
