-- Stores records as `records.rs` describes: in a cell, whose bit is set in the shard's map, or under
-- their address, which is in the hash's index. A field enters the map or the index first and leaves
-- it last, so even a script that an ACL stops cannot hide a record from scans.

local CELL, MAX_PACKED_BYTES, REPLICATED = '>I4', 1024, 65535
-- The head of a record is a format byte, the two parts of its version, and `expires_at`.
local HEAD, HEAD_BYTES = '>xI8I8I8', 25
-- An entry of a cell is an address, the size of its record, and the record.
local ENTRY = '>Bc0I2xI8I8I8'
-- In bytes of the map.
local DENSE_SPAN, DENSE_GAP = 6000, 48

-- Takes the shard's map, the number of shards, and that of a slot's buckets.
local map, shards, buckets = key(), argument(), argument()

-- Nil for a replicated key, and on Kvrocks. `Cells::cell_of` must agree.
local function cell_of(address)
  local slot, tag = read_struct('>I2I4', address)
  if slot ~= REPLICATED and not ON_KVROCKS then
    local bucket = math.floor(slot / shards) * buckets + math.floor(tag * buckets / 2 ^ 32)
    local a, b, c, d = address:byte(-4, -1)
    return struct.pack(CELL, 8 * bucket + (tag + #address + a + b + c + d) % 8)
  end
end

local function bucket_of(cell)
  return math.floor(read_struct(CELL, cell) / 8)
end

-- Returns a cell's other entries and the head of the address's record, or nil if it has none.
local function take_out(entries, address)
  local at, size = 1, #entries
  while at < size do
    local found, record_bytes, major, minor, expiry, after = read_struct(ENTRY, entries, at)
    after = after - HEAD_BYTES + record_bytes
    if found == address then
      return after - at == size and '' or entries:sub(1, at - 1) .. entries:sub(after), major, minor, expiry
    end
    at = after
  end
end

local function set_bits(cells, to)
  local edits, size, format = {}, 0, string.format
  for at = 1, #cells do
    edits[size + 1] = 'SET'
    edits[size + 2] = 'u1'
    edits[size + 3] = format('%d', (read_struct(CELL, cells[at])))
    edits[size + 4] = to
    size = size + 4
  end
  call_in_chunks('BITFIELD', map, edits)
end

-- Sets the bits of ascending cells. Those of a flush lie so close that it pays to rewrite their bytes.
local function mark(cells)
  local first = bucket_of(cells[1])
  local span = bucket_of(cells[#cells]) - first + 1
  if span > math.min(DENSE_SPAN, DENSE_GAP * (#cells - 1)) then
    return set_bits(cells, '1')
  end
  local held, bor = redis.call('GETRANGE', map, first, first + span - 1), bit.bor
  local bytes = { (held .. string.rep('\0', span - #held)):byte(1, span) }
  for at = 1, #cells do
    local cell = read_struct(CELL, cells[at])
    local position = (cell - cell % 8) / 8 - first + 1
    bytes[position] = bor(bytes[position], 2 ^ (7 - cell % 8))
  end
  redis.call('SETRANGE', map, first, string.char(unpack(bytes)))
end

-- Takes a table from cell to the entries that are left in it. Returns how many cells it deleted.
local function shrink(hash, rests)
  local emptied, shrunk = {}, {}
  for cell, rest in pairs(rests) do
    if rest == '' then
      emptied[#emptied + 1] = cell
    else
      push(shrunk, cell, rest)
    end
  end
  call_in_chunks('HSET', hash, shrunk)
  call_in_chunks('HDEL', hash, emptied)
  set_bits(emptied, '0')
  return #emptied
end

-- The functions below store the records that are newer than the hash's. No address may come twice.
-- They add to `tally.stored`, and to `tally.surplus` how many more records than fields the hash gains.
-- `tally.note` is shown a stored record's address, its `expires_at` and that of the one it replaces.
-- A packed record may be left out if both are 0.

-- Stores records under their addresses. `unpacked` has the addresses that are known to be in no cell.
local function store_indexed(hash, index, addresses, records, tally, unpacked)
  local held, writes, size, fresh, rests, note = fetch(hash, addresses), {}, 0, {}, {}, tally.note
  for at = 1, #addresses do
    local address, old = addresses[at], held[at]
    local major, minor, expiry = read_struct(HEAD, records[at])
    local cell, rest, old_major, old_minor, old_expiry
    if old then
      old_major, old_minor, old_expiry = read_struct(HEAD, old)
    elseif not (unpacked and unpacked[address]) then
      cell = cell_of(address)
      local entries = cell and (rests[cell] or redis.call('HGET', hash, cell))
      if entries then
        rest, old_major, old_minor, old_expiry = take_out(entries, address)
      end
    end
    if not old_major or major > old_major or (major == old_major and minor > old_minor) then
      writes[size + 1], writes[size + 2], size = address, records[at], size + 2
      if not old and not ON_KVROCKS then
        push(fresh, '0', address)
      end
      if rest then
        rests[cell], tally.surplus = rest, tally.surplus - 1
      end
      if note then
        note(address, expiry, old_expiry or 0)
      end
    end
  end
  call_in_chunks('ZADD', index, fresh)
  call_in_chunks('HSET', hash, writes)
  tally.stored, tally.surplus = tally.stored + size / 2, tally.surplus + shrink(hash, rests)
end

-- Returns what a cell holds once its `entries` have met those of `value`. One that does not fit goes to
-- `spill`, as does one that `is_indexed`. A flush relies on a record never passing back to its cell.
local function merge(entries, value, tally, is_indexed, spill)
  local at = 1
  while at < #value do
    local address, record_bytes, major, minor, expiry, after = read_struct(ENTRY, value, at)
    after = after - HEAD_BYTES + record_bytes
    local rest, old_major, old_minor, old_expiry = take_out(entries, address)
    local others = rest or entries
    if after - at + #others > MAX_PACKED_BYTES or not rest and is_indexed(address) then
      spill(address, value:sub(after - record_bytes, after - 1), not rest)
    elseif not rest or major > old_major or (major == old_major and minor > old_minor) then
      entries = (after - at == #value and value or value:sub(at, after - 1)) .. others
      tally.stored, tally.surplus = tally.stored + 1, tally.surplus + (rest and 0 or 1)
      if tally.note then
        tally.note(address, expiry, old_expiry or 0)
      end
    end
    at, tally.seen = after, tally.seen + 1
  end
  return entries
end

-- Stores entries, which come joined for each of ascending cells, and counts them in `tally.seen`.
local function store_packed(hash, index, cells, values, tally)
  local addresses, records, unpacked, has_indexed
  local function is_indexed(address)
    if has_indexed == nil then
      has_indexed = redis.call('ZRANGEBYLEX', index, '-', '(\255\255', 'LIMIT', '0', '1')[1] ~= nil
    end
    return has_indexed and redis.call('HEXISTS', hash, address) == 1
  end
  local function spill(address, record, is_unpacked)
    addresses, records, unpacked = addresses or {}, records or {}, unpacked or {}
    addresses[#addresses + 1], records[#addresses + 1], unpacked[address] = address, record, is_unpacked
  end

  local held, writes, size, fresh, fresh_size = fetch(hash, cells), {}, 0, {}, 0
  local read, note, added, replaced = read_struct, tally.note, 0, 0
  for nth = 1, #cells do
    local value, old = values[nth], held[nth]
    local address, record_bytes, major, minor, expiry, after = read(ENTRY, value)
    local is_alone, old_expiry = after + record_bytes - #value > HEAD_BYTES, nil
    -- Nearly always one entry is new in an empty cell, or follows its own older version there.
    if is_alone and old then
      local old_address, old_bytes, old_major, old_minor, held_expiry = read(ENTRY, old)
      if old_address == address and #old - old_bytes == #value - record_bytes
        and (major == old_major and minor > old_minor or major > old_major)
      then
        old_expiry, replaced = held_expiry, replaced + 1
      end
    elseif is_alone and (has_indexed == false or not is_indexed(address)) then
      old_expiry, added = 0, added + 1
    end
    if not old_expiry then
      value = merge(old or '', value, tally, is_indexed, spill)
    elseif note and expiry + old_expiry > 0 then
      note(address, expiry, old_expiry)
    end
    if value ~= (old or '') then
      size = size + 2
      writes[size - 1] = cells[nth]
      writes[size] = value
      if not old then
        fresh_size = fresh_size + 1
        fresh[fresh_size] = cells[nth]
      end
    end
  end
  if fresh[1] then
    mark(fresh)
  end
  call_in_chunks('HSET', hash, writes)
  tally.seen, tally.stored = tally.seen + added + replaced, tally.stored + added + replaced
  tally.surplus = tally.surplus + added - fresh_size
  if addresses then
    store_indexed(hash, index, addresses, records, tally, unpacked)
  end
end

-- Takes cells and their entries, then addresses and their records.
local function store(hash, index, tally)
  store_packed(hash, index, argument_list(), argument_list(), tally)
  local addresses, records = argument_list(), argument_list()
  if addresses[1] then
    store_indexed(hash, index, addresses, records, tally)
  end
end

-- The queue's depth is the fields of its hash and this surplus.
local function add_surplus(queue_state, change)
  if change ~= 0 then
    redis.call('HINCRBY', queue_state, 'surplus', change)
  end
end
