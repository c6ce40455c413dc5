-- The holders are a hash from id to beat and expiry, with eight bytes for each of the three.
-- The holds are a hash from account to the model's `Holds`.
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

-- Returns the draws, each with what its account has spent or won, and their accounts.
local function take_draws()
  local wins = take_wins()
  local days, draws, accounts, dated_accounts = take_days(), {}, {}, {}
  for _, day in pairs(days) do
    day.draws, day.fields = {}, {}
  end
  for at = 1, number() do
    local draw = { day = number(), account = argument(), budget = number() }
    draw.keep, draw.more, draw.one_bid, draw.is_needed = number(), number(), number(), number() == 1
    -- Nil without a pace.
    draw.lead, draw.ends = number(), number()
    draws[at], accounts[at], dated_accounts[at] = draw, draw.account, dated(draw.day, draw.account)
    push(days[draw.day].draws, draw)
    push(days[draw.day].fields, field_of('nanos', draw.account), field_of('doubtful', draw.account))
  end
  for _, day in pairs(days) do
    local sums = fetch(day.hash, day.fields)
    for at, draw in ipairs(day.draws) do
      draw.spent = (tonumber(sums[2 * at - 1]) or 0) + (tonumber(sums[2 * at]) or 0)
    end
  end
  for at, sum in ipairs(fetch(wins.sums, dated_accounts)) do
    local _, nanos = read_sum(sum)
    draws[at].spent = draws[at].spent + nanos
  end
  return draws, accounts
end

-- The holds on the draw's day but for the caller's, and what is used. Nil if a newer day has begun.
local function open_holds(stored, draw, caller)
  local holds = { opened = caller.now, short_until = 0, held = {}, used = draw.spent + draw.keep }
  if not stored then
    return holds
  end
  local _, day, opened, short_until, count, position = read_struct(HOLDS_HEAD, stored)
  if day ~= draw.day then
    return day < draw.day and holds or nil
  end
  holds.opened, holds.short_until = opened, short_until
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
  return passed < whole and math.min(draw.budget, draw.budget * passed / whole) or draw.budget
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
  local head = struct.pack(HOLDS_HEAD, HOLDS_FORMAT, draw.day, holds.opened, holds.short_until, #holds.held)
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
  local draws, accounts = take_draws()
  local stored, changed, writes, grants = fetch(all_holds, accounts), {}, {}, {}
  for at, draw in ipairs(draws) do
    local holds = open_holds(changed[draw.account] or stored[at], draw, caller)
    local more, excess, is_recalled = 0, draw.keep, false
    if holds then
      more, excess, is_recalled, changed[draw.account] = grant(holds, draw, caller)
      push(writes, draw.account, changed[draw.account])
    end
    push(grants, digits(more), digits(excess))
    push(grants, is_recalled and 1 or 0)
  end
  call_in_chunks('HSET', all_holds, writes)
  return grants
end
