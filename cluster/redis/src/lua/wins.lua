-- The bids that have won and are not billed. A hash from the bid to `NANOS DAY:ACCOUNT`, a sorted set
-- of the bids by expiry, and a hash from `PERIOD:ACCOUNT` to `WINS NANOS`.
-- A billed bid whose price may still rise is there too, with that price and no account.
-- `embedded/wins.rs` does the same sums in the same order, so that both round alike.

local function dated(period, account)
  return period .. ':' .. account
end

-- The count and the nanos in a stored sum, which may be absent.
local function read_sum(stored)
  local count, nanos = (stored or '0 0'):match('(%d+) (%d+)')
  return tonumber(count), tonumber(nanos)
end

-- The sum goes with its last win, and so does whatever rounding it has gathered.
local function change_sum(wins, win, sign)
  local amount, day, account = win:match('^(%d+) (%d+):(.*)')
  for _, period in ipairs(account and { day, LIFETIME } or {}) do
    local field = dated(period, account)
    local count, nanos = read_sum(redis.call('HGET', wins.sums, field))
    count, nanos = count + sign, math.min(math.max(nanos + sign * tonumber(amount), 0), 2 ^ 64)
    if count > 0 then
      redis.call('HSET', wins.sums, field, digits(count) .. ' ' .. digits(nanos))
    else
      redis.call('HDEL', wins.sums, field)
    end
  end
end

local function release_win(wins, bid, win)
  redis.call('HDEL', wins.hash, bid)
  redis.call('ZREM', wins.index, bid)
  change_sum(wins, win, -1)
end

-- The exchange may have charged for a win that it never billed, so a lifetime does not get that money back.
local function doubt_win(lifetime, win)
  local amount, account = win:match('^(%d+) %d+:(.*)')
  if account then
    add_now(lifetime.hash, field_of('doubtful', account), amount)
    redis.call('ZADD', lifetime.index, 0, account)
  end
end

-- Takes the three keys, the lifetime's two, a time and a limit. Drops so many of the wins that have expired by then.
local function take_wins()
  local wins, lifetime = { hash = key(), index = key(), sums = key() }, { hash = key(), index = key() }
  local now, limit = argument(), argument()
  local expired = redis.call('ZRANGEBYSCORE', wins.index, '-inf', '(' .. now, 'LIMIT', 0, limit)
  for at, win in ipairs(fetch(wins.hash, expired)) do
    release_win(wins, expired[at], win)
    doubt_win(lifetime, win)
  end
  return wins
end
