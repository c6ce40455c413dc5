-- Comes before each of the other files. A file fills `calls`, and ARGV[1] names the one to run.
-- A call takes its keys and arguments in order. KEYS[1] is always the shard's state hash.
-- `script.rs` sets ON_KVROCKS in a line of its own above this.
local calls = {}
-- Locals spare the loops over entries a lookup by name.
local ARGV, read_struct = ARGV, struct.unpack
local state = KEYS[1]

local keys_taken, arguments_taken = 1, 1

local function key()
  keys_taken = keys_taken + 1
  return KEYS[keys_taken]
end

local function argument()
  arguments_taken = arguments_taken + 1
  return ARGV[arguments_taken]
end

local function number()
  return tonumber(argument())
end

-- Redis checks its memory limit only until a script's first write command, and lets a delete pass.
-- So the first command decides whether a call runs on a full server, and none stops halfway.
-- Every call begins with one of the following, which a replica all refuses.

-- Returns whether the server is frozen: it takes no writes, because its last snapshot has failed.
local function begin_read()
  local reply = redis.pcall('HDEL', state, '')
  local refusal = type(reply) == 'table' and reply.err
  if refusal and not refusal:find('MISCONF', 1, true) then
    redis.call('HDEL', state, '')
  end
  return refusal and true
end

-- Always replicates something, so WAIT covers an earlier try even if this one changes nothing.
local function begin_write()
  redis.call('HSET', state, 'touched', '1')
end

local function begin_write_even_if_full()
  begin_read()
  begin_write()
end

-- As the last, and returns whether the server is full.
local function begin_write_noting_room()
  local is_refused = type(redis.pcall('HSET', state, 'touched', '1')) == 'table'
  if is_refused then
    begin_write_even_if_full()
  end
  return is_refused
end

-- A write in form only, so that WAIT follows it: nobody should act on an edit that may be lost.
-- Returns whether the server is frozen.
local function begin_confirmed_read()
  local is_frozen = begin_read()
  if not is_frozen then
    begin_write()
  end
  return is_frozen
end

-- `tostring` and `..` round to 14 digits.
local function digits(value)
  return string.format('%.0f', value)
end

local function number_at(hash, field)
  return tonumber(redis.call('HGET', hash, field)) or 0
end

-- `unpack` fails near 8,000 values. Four divides the size, so pairs and BITFIELD's edits stay together.
local CHUNK = 1000

-- Takes a count and that many arguments.
local function argument_list()
  local count, first = number(), arguments_taken
  local list = { unpack(ARGV, first + 1, first + (count < CHUNK and count or CHUNK)) }
  for at = CHUNK + 1, count do
    list[at] = ARGV[first + at]
  end
  arguments_taken = first + count
  return list
end

local function push(list, first, second)
  list[#list + 1] = first
  list[#list + 1] = second
end

local function call_in_chunks(command, target, values)
  for first = 1, #values, CHUNK do
    redis.call(command, target, unpack(values, first, math.min(first + CHUNK - 1, #values)))
  end
end

-- What HMGET or ZMSCORE answers for `fields`, in their order. An absent one is false.
local function ask_in_chunks(command, target, fields)
  local found = {}
  for first = 1, #fields, CHUNK do
    local chunk = redis.call(command, target, unpack(fields, first, math.min(first + CHUNK - 1, #fields)))
    if first == 1 then
      found = chunk
    else
      for at = 1, #chunk do
        found[first + at - 1] = chunk[at]
      end
    end
  end
  return found
end

local function fetch(hash, fields)
  return ask_in_chunks('HMGET', hash, fields)
end
