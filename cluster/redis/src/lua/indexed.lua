-- An indexed hash maps addresses to records, and has an index: the addresses in a sorted set, all at
-- score 0. An address enters the index first and leaves it last, so even a script that an ACL
-- stops cannot hide a record from scans.

-- Small, because a record may hold a mebibyte.
local SCAN_CHUNK = 32

-- A record starts with a format byte, the two parts of its version, and `expires_at`.
local function is_newer(record, other)
  local major, minor = read_struct('>I8I8', record, 2)
  local other_major, other_minor = read_struct('>I8I8', other, 2)
  return major > other_major or (major == other_major and minor > other_minor)
end

-- Indexes the new ones of distinct addresses. Shows each record that beats the held one to `note`,
-- and returns them as address and record pairs, which are left to store.
local function index_newer(hash, index, addresses, records, note)
  local held, newer, newer_size, fresh, fresh_size = fetch(hash, addresses), {}, 0, {}, 0
  for at = 1, #addresses do
    local address, record, old = addresses[at], records[at], held[at]
    if not old then
      fresh[fresh_size + 1], fresh[fresh_size + 2], fresh_size = '0', address, fresh_size + 2
    end
    if not old or is_newer(record, old) then
      newer[newer_size + 1], newer[newer_size + 2], newer_size = address, record, newer_size + 2
      if note then
        note(address, record, old)
      end
    end
  end
  call_in_chunks('ZADD', index, fresh)
  return newer
end

-- Reads a page of the addresses that `following(last)` lists, a chunk at a time.
-- Returns the addresses, their records, and whether more follow.
local function read_page(hash, limit, max_bytes, following)
  local addresses, records, count, bytes, last = {}, {}, 0, 0, nil
  repeat
    local listed = following(last)
    local held = fetch(hash, listed)
    for at = 1, #listed do
      local record = held[at]
      last = listed[at]
      if record then
        if count >= limit or bytes >= max_bytes then
          return addresses, records, true
        end
        count, bytes = count + 1, bytes + #last + #record
        addresses[count], records[count] = last, record
      end
    end
  until #listed < SCAN_CHUNK
  return addresses, records, false
end

-- Takes the bounds of a range of addresses, and a page's limits.
local function read_range(hash, index)
  local from, to, limit, max_bytes = argument(), argument(), number(), number()
  return read_page(hash, limit, max_bytes, function(last)
    return redis.call('ZRANGEBYLEX', index, last and '(' .. last or from, to, 'LIMIT', 0, SCAN_CHUNK)
  end)
end

function calls.scan()
  begin_read()
  local addresses, records, more = read_range(key(), key())
  return { addresses, records, more and #addresses > 0 and 1 or 0 }
end
