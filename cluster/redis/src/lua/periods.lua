-- A period is a day's number, or `lifetime`. Its spend is a hash from COUNTER:ACCOUNT to a decimal
-- number, and a sorted set of the accounts. An account's name is CURRENCY:SPENDER.

local LIFETIME, MAX_SUM = 'lifetime', '9223372036854775807'

local function field_of(counter, account)
  return counter .. ':' .. account
end

local function add_now(hash, field, amount)
  local reply = redis.pcall('HINCRBY', hash, field, amount)
  if type(reply) == 'table' then
    if not reply.err:find('overflow') then
      error(reply)
    end
    redis.call('HSET', hash, field, MAX_SUM)
  end
end

-- Takes a count, and each period's name and two keys. Returns a table for each, by name.
local function take_periods()
  local periods = {}
  for _ = 1, number() do
    periods[argument()] = { hash = key(), index = key() }
  end
  return periods
end
