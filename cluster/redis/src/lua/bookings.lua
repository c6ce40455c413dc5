-- The markers are a sorted set, by expiry. A marker is a letter and then the bid: `p` for a priced
-- booking, `u` for an unpriced one, `d` beside that if its nanos are in the doubtful sum, and `a` for an audit.

-- By a booking's kind: the markers that refuse it, and those that it leaves.
local RULES = {
  won = { { 'p', 'u' }, {} },
  priced = { { 'p' }, { 'p' } },
  audit = { { 'p', 'u', 'a' }, { 'a' } },
}
local UNPRICED = { { 'p', 'u' }, { 'u', 'd' } }

local MAX_EXACT = 2 ^ 53

-- Gathers a field's amounts for one command, for as long as a double holds their sum exactly.
local function add(period, field, amount)
  local sum = (period.gathered[field] or 0) + tonumber(amount)
  if sum < MAX_EXACT then
    period.gathered[field] = sum
  else
    add_now(period.hash, field, amount)
  end
end

local function subtract(period, field, amount)
  add_now(period.hash, field, digits(period.gathered[field] or 0))
  period.gathered[field] = nil
  if amount ~= '0' and redis.call('HINCRBY', period.hash, field, '-' .. amount) < 0 then
    redis.call('HSET', period.hash, field, '0')
  end
end

local function write_period(period)
  for field, sum in pairs(period.gathered) do
    add_now(period.hash, field, digits(sum))
  end
  local listed = {}
  for account in pairs(period.accounts) do
    push(listed, '0', account)
  end
  call_in_chunks('ZADD', period.index, listed)
  write_hours(period)
end

-- Returns the bookings, which of the markers that bear on them exist, and the wins of their bids.
local function take_bookings(markers, periods, wins)
  local bookings, bids, asked, has_marker, won = {}, {}, {}, {}, {}
  for at = 1, number() do
    local one = { date = argument(), hour = argument(), account = argument(), bid = argument() }
    one.expiry, one.nanos, one.bid_nanos, one.kind = argument(), argument(), argument(), argument()
    one.periods = { periods[one.date], periods[LIFETIME] }
    one.may_rise = one.kind == 'at_least'
    one.kind = one.may_rise and 'priced' or one.kind
    one.refused_by, one.leaves = unpack(RULES[one.kind] or UNPRICED)
    for _, letter in ipairs(one.refused_by) do
      push(asked, letter .. one.bid)
    end
    push(asked, one.kind == 'priced' and 'd' .. one.bid or nil)
    bookings[at], bids[at] = one, one.bid
  end
  for at, expiry in ipairs(ask_in_chunks('ZMSCORE', markers, asked)) do
    has_marker[asked[at]] = expiry
  end
  for at, win in ipairs(fetch(wins.hash, bids)) do
    won[bids[at]] = win
  end
  return bookings, has_marker, won
end

local function is_fresh(one, has_marker)
  for _, letter in ipairs(one.refused_by) do
    if has_marker[letter .. one.bid] then
      return false
    end
  end
  return true
end

local function keep_win(wins, one, account)
  local win = one.nanos .. ' ' .. account
  redis.call('HSET', wins.hash, one.bid, win)
  redis.call('ZADD', wins.index, one.expiry, one.bid)
  change_sum(wins, win, 1)
  return win
end

local function add_bill(one, was_doubtful)
  local is_priced = one.kind == 'priced'
  for _, period in ipairs(one.periods) do
    add(period, field_of(is_priced and 'nanos' or 'doubtful', one.account), one.nanos)
    add(period, field_of(is_priced and 'impressions' or one.kind, one.account), '1')
    if is_priced and was_doubtful then
      subtract(period, field_of('doubtful', one.account), one.bid_nanos)
    end
    period.accounts[one.account] = true
  end
  if is_priced then
    add_to_hour(one.periods[1], one.account, one.hour, tonumber(one.nanos), 1)
  end
end

-- Returns the bid's entry among the wins.
local function raise_price(wins, one, win)
  local billed = tonumber(win and win:match('^(%d+) $'))
  if not billed or tonumber(one.nanos) <= billed then
    return win
  end
  local rise = tonumber(one.nanos) - billed
  for _, period in ipairs(one.periods) do
    add(period, field_of('nanos', one.account), digits(rise))
    period.accounts[one.account] = true
  end
  add_to_hour(one.periods[1], one.account, one.hour, rise, 0)
  redis.call('HSET', wins.hash, one.bid, one.nanos .. ' ')
  return one.nanos .. ' '
end

-- Returns which bookings were fresh.
function calls.book()
  begin_write()
  local markers, before, limit = key(), argument(), argument()
  call_in_chunks('ZREM', markers, redis.call('ZRANGEBYSCORE', markers, '-inf', '(' .. before, 'LIMIT', 0, limit))

  local wins = take_wins()
  local periods, fresh, new_markers = take_periods(), {}, {}
  for _, period in pairs(periods) do
    period.gathered, period.accounts, period.hours = {}, {}, {}
  end
  local bookings, has_marker, won = take_bookings(markers, periods, wins)
  for at, one in ipairs(bookings) do
    fresh[at] = is_fresh(one, has_marker) and 1 or 0
    if fresh[at] == 1 and one.kind == 'won' then
      won[one.bid] = won[one.bid] or keep_win(wins, one, dated(one.date, one.account))
    elseif fresh[at] == 1 then
      add_bill(one, has_marker['d' .. one.bid])
      if won[one.bid] and one.kind ~= 'audit' then
        release_win(wins, one.bid, won[one.bid])
        won[one.bid] = nil
      end
      for _, letter in ipairs(one.leaves) do
        has_marker[letter .. one.bid] = true
        push(new_markers, one.expiry, letter .. one.bid)
      end
      if one.may_rise and tonumber(one.nanos) < tonumber(one.bid_nanos) then
        won[one.bid] = keep_win(wins, one, '')
      end
    elseif one.may_rise then
      won[one.bid] = raise_price(wins, one, won[one.bid])
    end
  end
  for _, period in pairs(periods) do
    write_period(period)
  end
  call_in_chunks('ZADD', markers, new_markers)
  return fresh
end

-- Returns the server's clock in microseconds. TIME is not among the rights that Roost asks for.
function calls.now()
  begin_read()
  return redis.call('INFO', 'server'):match('server_time_usec:(%d+)')
end
