-- Takes distinct addresses, and then their flushed versions in one string.
function calls.remove()
  begin_read()
  local hash, index, addresses, versions = key(), key(), argument_list(), argument()
  add_surplus(state, remove(hash, index, addresses, function(at, major, minor)
    local flushed_major, flushed_minor = read_struct('>I8I8', versions, 16 * at - 15)
    return major == flushed_major and minor == flushed_minor
  end))
end
