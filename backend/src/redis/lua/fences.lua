-- The fences are one string, with eight bytes for each slot, so that a batch reads its own in one
-- command. Bytes past the end count as 0.

local function fence_bytes(fences, first_slot, last_slot)
  local bytes = redis.call('GETRANGE', fences, 8 * first_slot, 8 * last_slot + 7)
  return bytes .. string.rep('\0', 8 * (last_slot - first_slot + 1) - #bytes)
end

local function fence_of(fences, slot)
  return (read_struct('>I8', fence_bytes(fences, slot, slot)))
end
