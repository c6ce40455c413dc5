-- Fences, heads and tails are strings with eight bytes for each slot, so that a batch reads its own
-- in one command. Bytes past the end count as 0. Kvrocks answers nil for them.

-- Claims come in one string: two bytes of slot and eight of epoch for each.
local CLAIM, CLAIM_BYTES = '>I2I8', 10

local function slot_bytes(numbers, first_slot, last_slot)
  local bytes = redis.call('GETRANGE', numbers, 8 * first_slot, 8 * last_slot + 7) or ''
  return bytes .. string.rep('\0', 8 * (last_slot - first_slot + 1) - #bytes)
end

local function slot_number(numbers, slot)
  return (read_struct('>I8', slot_bytes(numbers, slot, slot)))
end
