-- A day's hash also has the model's `Hours` of each account, as the counter `hours`.
-- `embedded/bookings.rs` does the same sums in the same order, so that both round alike.

local HOURS_FORMAT, HOURS_HEAD, HOUR_SPEND = 1, '>BI8', '>c3I8I8'
local MAX_HOUR_SUM = 2 ^ 62

local function read_hours(stored)
  local hours = { by_hour = {} }
  if stored then
    local _, count, position = read_struct(HOURS_HEAD, stored)
    for at = 1, count do
      local hour, nanos, impressions, after = read_struct(HOUR_SPEND, stored, position)
      hours[at], position = { hour = hour, nanos = nanos, impressions = impressions }, after
      hours.by_hour[hour] = hours[at]
    end
  end
  return hours
end

-- `hour` is the model's `Hour`, in its three bytes.
local function add_to_hour(day, account, hour, nanos, impressions)
  local field = field_of('hours', account)
  local hours = day.hours[field] or read_hours(redis.call('HGET', day.hash, field))
  day.hours[field] = hours
  if not hours.by_hour[hour] then
    hours.by_hour[hour] = { hour = hour, nanos = 0, impressions = 0 }
    push(hours, hours.by_hour[hour])
  end
  local sum = hours.by_hour[hour]
  sum.nanos, sum.impressions = math.min(sum.nanos + nanos, MAX_HOUR_SUM), sum.impressions + impressions
end

local function write_hours(day)
  local writes = {}
  for field, hours in pairs(day.hours) do
    local parts = { struct.pack(HOURS_HEAD, HOURS_FORMAT, #hours) }
    for _, sum in ipairs(hours) do
      push(parts, struct.pack(HOUR_SPEND, sum.hour, sum.nanos, sum.impressions))
    end
    push(writes, field, table.concat(parts))
  end
  call_in_chunks('HSET', day.hash, writes)
end
