-- A shelf is a hash from address to record, and an index: the addresses in a sorted set, all at
-- score 0. An address enters the index first and leaves it last, so even a script that an ACL
-- stops cannot hide a record from scans.

-- Small, because a record may hold a mebibyte.
local SCAN_CHUNK = 32

-- A record starts with a format byte, the two parts of its version, and `expires_at`.
local function is_newer(record, other)
  local major, minor = struct.unpack('>I8I8', record, 2)
  local other_major, other_minor = struct.unpack('>I8I8', other, 2)
  return major > other_major or (major == other_major and minor > other_minor)
end

-- Indexes the new addresses, and returns the address and record pairs that are left to store.
local function index_newer(hash, index, addresses, records)
  local held, newer, fresh = fetch(hash, addresses), {}, {}
  for position, address in ipairs(addresses) do
    local record, old = records[position], held[address]
    if not old then
      push(fresh, '0', address)
    end
    if not old or is_newer(record, old) then
      push(newer, address, record)
      held[address] = record
    end
  end
  call_in_chunks('ZADD', index, fresh)
  return newer
end

-- Reads a page of the addresses that `following(last)` lists, a chunk at a time.
-- Returns address and record pairs, and whether more follow.
local function read_page(hash, limit, max_bytes, following)
  local entries, bytes, last = {}, 0, nil
  repeat
    local addresses = following(last)
    local records = fetch(hash, addresses)
    for _, address in ipairs(addresses) do
      local record = records[address]
      if record then
        if #entries >= 2 * limit or bytes >= max_bytes then
          return entries, true
        end
        push(entries, address, record)
        bytes = bytes + #address + #record
      end
      last = address
    end
  until #addresses < SCAN_CHUNK
  return entries, false
end

function calls.scan()
  begin_read()
  local hash, index = key(), key()
  local from, to, limit, max_bytes = argument(), argument(), number(), number()
  local entries, more = read_page(hash, limit, max_bytes, function(last)
    return redis.call('ZRANGEBYLEX', index, last and '(' .. last or from, to, 'LIMIT', 0, SCAN_CHUNK)
  end)
  return { entries, more and #entries > 0 and 1 or 0 }
end

