-- The holders are a hash from id to beat and expiry, with eight bytes for each of the three.
-- The holds are a hash of the model's `Holds`: an account's newest day under its name, the day before
-- that under `earlier:ACCOUNT`, and its lifetime under `lifetime:ACCOUNT`.
-- `embedded/draws.rs` does the same sums in the same order, so that both round alike.

local LEASE = '>I8I8'
local HOLDS_FORMAT, HOLDS_HEAD, HOLD = 1, '>BI4I8I8I8', '>c8I8'

-- Records the call, and returns a table whose keys are the live holders. Nil for a late copy.
local function enter(holders, id, lease, now)
  local stored, live, expired = redis.call('HGETALL', holders), {}, {}
  for at = 1, #stored, 2 do
    live[stored[at]] = stored[at + 1]
  end
  if live[id] then
    local beat, expiry = read_struct(LEASE, lease)
    local last_beat, last_expiry = read_struct(LEASE, live[id])
    if beat <= last_beat then
      return nil
    elseif expiry < last_expiry then
      lease = lease:sub(1, 8) .. live[id]:sub(9)
    end
  end
  live[id] = lease
  redis.call('HSET', holders, id, lease)
  for holder, known in pairs(live) do
    local _, expiry = read_struct(LEASE, known)
    if expiry < now then
      live[holder] = nil
      push(expired, holder)
    end
  end
  call_in_chunks('HDEL', holders, expired)
  return live
end

-- Returns a table of those of the fields that the hash has.
local function read_fields(hash, fields)
  local found = {}
  for at, value in ipairs(fetch(hash, fields)) do
    found[fields[at]] = value
  end
  return found
end

local function take_draw()
  local date = argument()
  local draw = { day = tonumber(date), account = argument(), is_lifetime = number() == 1, budget = number() }
  draw.keep, draw.more, draw.one_bid, draw.is_needed = number(), number(), number(), number() == 1
  -- Nil without a pace.
  draw.lead, draw.ends = number(), number()
  -- The last is the budget's.
  draw.periods = { date, draw.is_lifetime and LIFETIME or nil }
  draw.field = draw.is_lifetime and dated(LIFETIME, draw.account) or draw.account
  return draw
end

-- Returns the draws, each with what its account has spent or won.
local function take_draws()
  local wins = take_wins()
  local periods, draws, won_fields = take_periods(), {}, {}
  for _, period in pairs(periods) do
    period.fields = {}
  end
  for at = 1, number() do
    local draw = take_draw()
    for _, name in ipairs(draw.periods) do
      push(periods[name].fields, field_of('nanos', draw.account), field_of('doubtful', draw.account))
      push(won_fields, dated(name, draw.account))
    end
    draws[at] = draw
  end
  for _, period in pairs(periods) do
    period.sums = read_fields(period.hash, period.fields)
  end
  local won = read_fields(wins.sums, won_fields)
  local function spent_in(name, account)
    local sums, _, unbilled = periods[name].sums, read_sum(won[dated(name, account)])
    local nanos, doubtful = sums[field_of('nanos', account)] or 0, sums[field_of('doubtful', account)] or 0
    return tonumber(nanos) + tonumber(doubtful) + unbilled
  end
  for _, draw in ipairs(draws) do
    draw.spent = spent_in(draw.periods[#draw.periods], draw.account)
    draw.spent_earlier = math.max(draw.spent - spent_in(draw.periods[1], draw.account), 0)
  end
  return draws
end

local function day_in(stored)
  return stored and select(2, read_struct(HOLDS_HEAD, stored))
end

-- Returns the field of the draw's holds, and what is stored for them. Nil if they are forgotten.
local function find_holds(all, draw)
  local stored = all.found[draw.field]
  if draw.is_lifetime or not stored or day_in(stored) == draw.day then
    return draw.field, stored
  end
  local earlier = dated('earlier', draw.account)
  if day_in(stored) < draw.day then
    all.found[earlier] = stored
    push(all.writes, earlier, stored)
    return draw.field, nil
  end
  stored = all.found[earlier] or redis.call('HGET', all.hash, earlier)
  if not stored or day_in(stored) <= draw.day then
    return earlier, day_in(stored) == draw.day and stored
  end
end

-- The holds but for the caller's, and what is used.
local function open_holds(stored, draw, caller)
  local holds = { day = draw.day, opened = caller.now, short_until = 0, held = {}, used = draw.spent + draw.keep }
  if not stored then
    return holds
  end
  local _, day, opened, short_until, count, position = read_struct(HOLDS_HEAD, stored)
  if day >= draw.day then
    holds.day, holds.opened = day, opened
  end
  holds.short_until = short_until
  for _ = 1, count do
    local id, nanos, after = read_struct(HOLD, stored, position)
    if id ~= caller.id and caller.live[id] then
      push(holds.held, stored:sub(position, after - 1))
      holds.used = holds.used + nanos
    end
    position = after
  end
  return holds
end

-- The part of the budget that is free by now.
local function line_of(draw, now, opened)
  if not draw.lead then
    return draw.budget
  end
  local passed, whole = now - opened + draw.lead, math.max(draw.ends - opened, 1)
  local line = draw.spent_earlier + (draw.budget - draw.spent_earlier) * passed / whole
  return passed < whole and math.min(draw.budget, line) or draw.budget
end

local function more_for(draw, line, used)
  local room = line - used
  if room >= draw.one_bid then
    return math.min(draw.more, math.max(math.floor(room / 2), draw.one_bid))
  end
  local is_waiting = draw.keep == 0 and draw.more > 0 and draw.spent < line
  return is_waiting and draw.budget - used >= draw.one_bid and draw.one_bid or 0
end

-- Returns the grant's `more`, `excess` and `is_recalled`, and the holds to store.
local function grant(holds, draw, caller)
  local more, excess, is_recalled = 0, draw.keep, holds.used <= draw.budget
  if draw.is_needed or caller.now >= holds.short_until then
    is_recalled = false
    more = more_for(draw, line_of(draw, caller.now, holds.opened), holds.used)
    excess = math.min(math.max(holds.used - draw.budget, 0), draw.keep)
  end
  if draw.is_needed and draw.more > 0 and more == 0 then
    holds.short_until = caller.now + caller.short_for
  end
  if draw.keep + more > 0 then
    push(holds.held, struct.pack(HOLD, caller.id, draw.keep + more))
  end
  local head = struct.pack(HOLDS_HEAD, HOLDS_FORMAT, holds.day, holds.opened, holds.short_until, #holds.held)
  return more, excess, is_recalled, head .. table.concat(holds.held)
end

-- Returns `more`, `excess` and `is_recalled` for each draw, or nothing for a late copy.
-- A full server refuses it, so that no money is granted while none can be booked.
function calls.draw()
  begin_write()
  local holders, all_holds, id, lease = key(), key(), argument(), argument()
  local caller = { id = id, now = number(), short_for = number() }
  caller.live = enter(holders, id, lease, caller.now)
  if not caller.live then
    return {}
  end
  local draws, fields, grants = take_draws(), {}, {}
  for at, draw in ipairs(draws) do
    fields[at] = draw.field
  end
  local all = { hash = all_holds, found = read_fields(all_holds, fields), writes = {} }
  for _, draw in ipairs(draws) do
    local field, stored = find_holds(all, draw)
    local more, excess, is_recalled = 0, draw.keep, false
    if field then
      more, excess, is_recalled, all.found[field] = grant(open_holds(stored, draw, caller), draw, caller)
      push(all.writes, field, all.found[field])
    end
    push(grants, digits(more), digits(excess))
    push(grants, is_recalled and 1 or 0)
  end
  call_in_chunks('HSET', all_holds, all.writes)
  return grants
end
