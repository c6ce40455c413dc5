-- A day's spend is a hash from COUNTER:ACCOUNT to a decimal number, and a sorted set of the accounts.
-- An account's name is CURRENCY:CAMPAIGN.

local function field_of(counter, account)
  return counter .. ':' .. account
end

-- Takes a count, and each day's number and two keys. Returns a table for each, by number.
local function take_days()
  local days = {}
  for _ = 1, number() do
    days[number()] = { hash = key(), index = key() }
  end
  return days
end
