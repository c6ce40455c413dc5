-- The markers are a sorted set, by expiry. A marker is a letter and then the bid: `p` for a priced
-- booking, `u` for an unpriced one, `d` beside that if its nanos are in the doubtful sum, and `a` for an audit.

-- By a booking's kind: the markers that refuse it, and those that it leaves.
local RULES = {
  won = { { 'p', 'u' }, {} },
  priced = { { 'p' }, { 'p' } },
  audit = { { 'p', 'u', 'a' }, { 'a' } },
}
local UNPRICED = { { 'p', 'u' }, { 'u', 'd' } }

local MAX_EXACT, MAX_SUM = 2 ^ 53, '9223372036854775807'

local function add_now(hash, field, amount)
  local reply = redis.pcall('HINCRBY', hash, field, amount)
  if type(reply) == 'table' then
    if not reply.err:find('overflow') then
      error(reply)
    end
    redis.call('HSET', hash, field, MAX_SUM)
  end
end

-- Gathers a field's amounts for one command, for as long as a double holds their sum exactly.
local function add(day, field, amount)
  local sum = (day.gathered[field] or 0) + tonumber(amount)
  if sum < MAX_EXACT then
    day.gathered[field] = sum
  else
    add_now(day.hash, field, amount)
  end
end

local function subtract(day, field, amount)
  add_now(day.hash, field, digits(day.gathered[field] or 0))
  day.gathered[field] = nil
  if amount ~= '0' and redis.call('HINCRBY', day.hash, field, '-' .. amount) < 0 then
    redis.call('HSET', day.hash, field, '0')
  end
end

local function write_day(day)
  for field, sum in pairs(day.gathered) do
    add_now(day.hash, field, digits(sum))
  end
  local listed = {}
  for account in pairs(day.accounts) do
    push(listed, '0', account)
  end
  call_in_chunks('ZADD', day.index, listed)
end

-- Returns the bookings, which of the markers that bear on them exist, and the wins of their bids.
local function take_bookings(markers, days, wins)
  local bookings, bids, asked, has_marker, won = {}, {}, {}, {}, {}
  for at = 1, number() do
    local one = { date = number(), account = argument(), bid = argument(), expiry = argument() }
    one.day, one.nanos, one.bid_nanos, one.kind = days[one.date], argument(), argument(), argument()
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
  add(one.day, field_of(is_priced and 'nanos' or 'doubtful', one.account), one.nanos)
  add(one.day, field_of(is_priced and 'impressions' or one.kind, one.account), '1')
  if is_priced and was_doubtful then
    subtract(one.day, field_of('doubtful', one.account), one.bid_nanos)
  end
  one.day.accounts[one.account] = true
end

-- Returns the bid's entry among the wins.
local function raise_price(wins, one, win)
  local billed = tonumber(win and win:match('^(%d+) $'))
  if not billed or tonumber(one.nanos) <= billed then
    return win
  end
  add(one.day, field_of('nanos', one.account), digits(tonumber(one.nanos) - billed))
  one.day.accounts[one.account] = true
  redis.call('HSET', wins.hash, one.bid, one.nanos .. ' ')
  return one.nanos .. ' '
end

-- Returns which bookings were fresh.
function calls.book()
  begin_write()
  local markers, before, limit = key(), argument(), argument()
  call_in_chunks('ZREM', markers, redis.call('ZRANGEBYSCORE', markers, '-inf', '(' .. before, 'LIMIT', 0, limit))

  local wins = take_wins()
  local days, fresh, new_markers = take_days(), {}, {}
  for _, day in pairs(days) do
    day.gathered, day.accounts = {}, {}
  end
  local bookings, has_marker, won = take_bookings(markers, days, wins)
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
  for _, day in pairs(days) do
    write_day(day)
  end
  call_in_chunks('ZADD', markers, new_markers)
  return fresh
end

-- Returns the server's clock in microseconds. TIME is not among the rights that Roost asks for.
function calls.now()
  begin_read()
  return redis.call('INFO', 'server'):match('server_time_usec:(%d+)')
end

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
