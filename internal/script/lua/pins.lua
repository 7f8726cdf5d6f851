-- Pins keep locks on a server that evicts. A volatile policy never takes a key that has no TTL, and
-- the counter has none. So it has a field "p <key>" for each lock, which holds "<expiry> <copy>".
-- A ledger is too large to copy. It goes without a TTL instead, and its pin says when to delete it.

local pins = {}
do
  local now, LARGE = math.floor(clock() / 1000), '*' -- A large copy has its own field, "v <key>".
  local written = {} -- A batch writes its pins together, as it ends. One that it removes is false.

  local lastLifetime, lastExpiry
  function pins.put(key, copy, lifetime)
    if lifetime ~= lastLifetime then
      lastLifetime, lastExpiry = lifetime, string.format('%013d ', now + lifetime)
    end
    written[key] = lastExpiry .. copy
  end

  function pins.putLarge(key, copy, lifetime)
    call('HSET', counter, 'v ' .. key, copy)
    pins.put(key, LARGE, lifetime)
  end

  function pins.drop(key)
    written[key] = false
  end

  function pins.dropLarge(key)
    call('HDEL', counter, 'v ' .. key)
    written[key] = false
  end

  -- left returns for how much longer a key is pinned, and its copy.
  function pins.left(key)
    local pin = written[key]
    if pin == nil then
      pin = call('HGET', counter, 'p ' .. key)
    end
    return pin and sub(pin, 1, 13) - now or 0, pin and sub(pin, 15)
  end

  -- among returns the pins, live or not, of a range of keys.
  function pins.among(keys, first, last)
    local fields = {}
    for i = first, last do
      fields[i - first + 1] = 'p ' .. keys[i]
    end
    local found = call('HMGET', counter, unpack(fields))
    for i = first, last do
      if written[keys[i]] ~= nil then
        found[i - first + 1] = written[keys[i]]
      end
    end
    return found
  end

  -- restore puts back a string that is missing, and returns it. If the server has evicted nothing,
  -- then somebody deleted it: its holder is told to let go, and keeps the lock until it has.
  local evicts
  function pins.restore(key)
    local left, copy = pins.left(key)
    if left <= 0 or call('EXISTS', key) == 1 then
      return false
    end
    if evicts == nil then
      local stats = try('INFO', 'stats')
      evicts = type(stats) ~= 'string' or not string.find(stats, 'evicted_keys:0\r', 1, true)
    end
    if copy == LARGE then
      copy = call('HGET', counter, 'v ' .. key)
    elseif not evicts and string.find(copy, $holderpattern) then
      copy = sub(copy, 1, $holder.state< - 1) .. $revoked .. sub(copy, $holder.state> + 1)
      pins.put(key, copy, left)
    end
    call('HDEL', counter, '') -- After any removal, a server that is out of memory allows a write.
    call('SET', key, copy, 'PX', string.format('%d', left))
    return copy
  end

  -- sweep removes a page of lapsed pins. The field "sweep" says when and where to go on.
  local function sweep()
    local due, cursor = string.match(call('HGET', counter, 'sweep') or '0 0', '(%d+) (%d+)')
    if math.abs(due - now) <= 1000 and due - now > 0 then
      return
    end
    local page = call('HSCAN', counter, cursor, 'MATCH', 'p *', 'COUNT', '1000')
    local found, lapsed = page[2], 0
    for i = 1, #found, 2 do
      if sub(found[i + 1], 1, 13) - now <= 0 then
        local key = sub(found[i], 3)
        call('HDEL', counter, found[i], 'v ' .. key)
        if #found[i + 1] == 14 and try('PTTL', key) == -1 then
          try('DEL', key)
        end
        lapsed = lapsed + 1
      end
    end
    local pause = page[1] == '0' and 1000 or lapsed * 8 >= #found and 0 or 200
    call('HSET', counter, 'sweep', string.format('%d ', now + pause) .. page[1])
  end

  function pins.flush()
    local puts, drops, size = {}, {}, 0
    for key, pin in pairs(written) do
      if pin then
        puts[size + 1], puts[size + 2], size = 'p ' .. key, pin, size + 2
      else
        drops[#drops + 1] = 'p ' .. key
      end
    end
    if drops[1] then
      call('HDEL', counter, unpack(drops))
    end
    if puts[1] then
      call('HSET', counter, unpack(puts))
      sweep()
    end
  end
end
