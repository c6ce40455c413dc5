-- Reads and removes the records that `records.lua` stores.

-- Small, because a record may hold a mebibyte.
local SCAN_CHUNK = 32
local MAP_CHUNK = 512

-- The first bucket from `from` and before `to` that has a cell. Without `to`, up to the map's end.
local function next_bucket(bitmap, from, to)
  local bit = (not to or from < to) and redis.call('BITPOS', bitmap, 1, from, (to or 0) - 1) or -1
  return bit >= 0 and math.floor(bit / 8) or nil
end

-- Lists the cells of the buckets from `from` and before `to`, until it has `limit`.
-- Also returns the first bucket that has a cell and is left out.
local function list_cells(bitmap, from, to, limit)
  local cells, count, find, byte, frexp, pack = {}, 0, string.find, string.byte, math.frexp, struct.pack
  from = next_bucket(bitmap, from, to)
  while from do
    local bytes = redis.call('GETRANGE', bitmap, from, math.min(from + MAP_CHUNK, to) - 1)
    local at = 0
    while true do
      local _, last_zero = find(bytes, '^%z*', at + 1)
      at = last_zero + 1
      local bits = byte(bytes, at)
      if not bits then
        break
      elseif count >= limit then
        return cells, from + at - 1
      end
      repeat
        local fraction, width = frexp(bits)
        count, bits = count + 1, fraction == 0.5 and 0 or bits - 2 ^ (width - 1)
        cells[count] = pack(CELL, 8 * (from + at) - width)
      until bits == 0
    end
    from = next_bucket(bitmap, from + MAP_CHUNK, to)
  end
  return cells
end

-- Lists up to `limit` of the records that are fields of their own. Returns their addresses, and on
-- Kvrocks, where the hash is its own index, also the records.
local function list_indexed(hash, index, from, to, limit)
  if from == '+' then
    return {}
  elseif not ON_KVROCKS then
    return redis.call('ZRANGEBYLEX', index, from, to, 'LIMIT', 0, limit)
  end
  local fields, addresses, records = redis.call('HRANGEBYLEX', hash, from, to, 'LIMIT', 0, limit), {}, {}
  for at = 1, #fields / 2 do
    addresses[at], records[at] = fields[2 * at - 1], fields[2 * at]
  end
  return addresses, records
end

-- Reads a page of the addresses that `following(last)` lists, a chunk at a time. It may give their records too.
-- Returns the addresses, their records, and the first address that is left out.
local function read_page(hash, limit, max_bytes, following)
  local addresses, records, count, bytes, last = {}, {}, 0, 0, nil
  repeat
    local listed, held = following(last)
    held = held or fetch(hash, listed)
    for at = 1, #listed do
      local record = held[at]
      last = listed[at]
      if record then
        if count >= limit or bytes >= max_bytes then
          return addresses, records, last
        end
        count, bytes = count + 1, bytes + #last + #record
        addresses[count], records[count] = last, record
      end
    end
  until #listed < SCAN_CHUNK
  return addresses, records
end

local function read_range(hash, index, from, to, limit, max_bytes)
  return read_page(hash, limit, max_bytes, function(last)
    return list_indexed(hash, index, last and '(' .. last or from, to, SCAN_CHUNK)
  end)
end

-- The least address that a bucket can hold. `shard` is the map's.
local function start_of(bucket, shard)
  local slot = math.floor(bucket / buckets) * shards + shard
  return struct.pack('>I2I4x', slot, bucket % buckets * 2 ^ 32 / buckets)
end

-- Takes a range as buckets and as addresses, each with its limits. Returns cells, addresses and their
-- records, and the address where it stopped. Of the range before that, they hold every record.
function calls.scan()
  begin_read()
  local hash, index, shard = key(), key(), number()
  local cells, bucket = list_cells(map, number(), number(), number())
  local from, to = argument(), argument()
  local stop = bucket and start_of(bucket, shard)
  local addresses, records, left_out = read_range(hash, index, from, stop and '(' .. stop or to, number(), number())
  -- Else each page of one large user would come with the cells of those who follow.
  local last_cell = left_out and cell_of(left_out)
  while last_cell and cells[1] and bucket_of(cells[#cells]) > bucket_of(last_cell) do
    cells[#cells] = nil
  end
  return { fetch(hash, cells), addresses, records, left_out or stop or false }
end

-- Removes the records of distinct addresses: all, or those of which `is_done(position, major, minor)` holds.
-- Returns how many more records than fields the hash has gained.
local function remove(hash, index, addresses, is_done)
  local cells, gone, changed, gained = {}, {}, {}, 0
  for at = 1, #addresses do
    cells[at] = cell_of(addresses[at]) or ''
  end
  local unpacked, positions = {}, {}
  for at, entries in ipairs(fetch(hash, cells)) do
    local rest, major, minor = take_out(changed[cells[at]] or entries or '', addresses[at])
    if not rest then
      unpacked[#unpacked + 1], positions[#unpacked + 1] = addresses[at], at
    elseif not is_done or is_done(at, major, minor) then
      changed[cells[at]], gained = rest, gained - 1
    end
  end
  if is_done then
    for nth, record in ipairs(fetch(hash, unpacked)) do
      if record and is_done(positions[nth], read_struct(HEAD, record)) then
        gone[#gone + 1] = unpacked[nth]
      end
    end
  else
    -- They go unread, as each may hold a mebibyte.
    gone = addresses
  end
  call_in_chunks('HDEL', hash, gone)
  call_in_chunks('ZREM', index, gone)
  return gained + shrink(hash, changed)
end
