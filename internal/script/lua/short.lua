-- The short path, for locks that nobody else wants. It defines almost no function and builds almost
-- no table, since Redis would do so anew on each call. What it is unsure of it leaves, unchanged,
-- to the full operations.

local keys, base = KEYS, 1
if spread then
  keys, base = ARGV, nextArg - 1
end
local leftOver, released, reply, fence = nil, false, nil, 0

if holders > 0 then
  local values, mine = holders > 1 and not spread and call('MGET', unpack(keys, 2, 1 + holders)), nil
  for i = 1, holders do
    local key, value = keys[base + i], nil
    if values then
      value = values[i]
    else
      value = try('GET', key)
    end
    local done = type(value) == 'string' and sub(value, $holder.state<, $holder.id>) == ARGV[5 + i]
    if done and i > releases then
      local ttl = ARGV[5 + renewals + i]
      done = try('PEXPIRE', key, ttl, 'GT') == 1 -- Redis 6.2 has no GT, so it renews the long way.
      if done and pins then
        pins.put(key, value, ttl)
      end
    elseif done then
      released = true
      if values then
        mine = mine or {}
        mine[#mine + 1] = key
      else
        call('DEL', key)
      end
      if pins then
        pins.drop(key)
      end
    end
    if not done then
      leftOver = leftOver or {}
      leftOver[#leftOver + 1] = i
    end
  end
  if mine then
    call('DEL', unpack(mine))
  end
end

-- reserve returns the first of n new fences. A counter that is absent, or behind what the client
-- knows, takes the clock as its floor, so fences go on rising after it has been lost.
local function reserve(key, n)
  local last = try('HINCRBY', key, 'fence', n) -- An ACL may forbid this.
  if type(last) ~= 'number' or last - n < ARGV[3] + 0 then
    last = math.max(call('HGET', key, 'fence') or 0, clock(), ARGV[3]) + n
    call('HSET', key, 'fence', string.format('%d', last))
  end
  return last - n + 1
end

-- One fence serves all the free locks of a batch, since their names differ.
local heading
if takes > 0 then
  local first = base + holders + 1
  -- A ledger means waiters, whom nobody may overtake.
  -- The SET NX of Kvrocks, which always has pins, would replace a key of another type.
  local noLedgers = takes > 1 and not spread and call('EXISTS', unpack(keys, pins and first or first + takes, first + 2 * takes - 1)) == 0
  local pinned = pins and pins.among(keys, first, first + takes - 1)
  for i = 0, takes - 1 do
    local key, arg = keys[first + i], firstTicket + 2 * i
    local free = ARGV[3] ~= '' and (noLedgers or try('EXISTS', key, keys[first + takes + i]) == 0) and not (pins and pinned[i + 1])
    if free and (spread or not heading) then
      local reserved
      free, reserved = pcall(reserve, spread and keys[first + 2 * takes + i] or counter, '1')
      if free then
        fence, heading = reserved, ARGV[4] .. string.format('%016d ', reserved)
      end
    end
    local record = free and heading .. ARGV[arg]
    local set = record and try('SET', key, record, 'NX', 'PX', ARGV[arg + 1])
    if not (set and set.ok) then
      leftOver = leftOver or {}
      leftOver[#leftOver + 1] = holders + i + 1
    elseif pins then
      pins.put(key, record, ARGV[arg + 1])
    elseif spread then
      reply = reply or {0, 0}
      reply[#reply + 1] = holders + i
      reply[#reply + 1] = fence
    end
  end
end

if leftOver and (spread or unchecked and ARGV[1] ~= '' and call('HGET', counter, 'term') ~= ARGV[1]) then
  -- These are sent again under another receipt, so the client must be told if this batch has run before.
  local replayed = receipt ~= '' and call('HGET', counter, sub(receipt, -2)) == receipt
  reply = reply or {0, 0}
  for _, i in ipairs(leftOver) do
    reply[#reply + 1] = i - 1
    reply[#reply + 1] = {spread and 'undeclared' or 'stale', replayed and 1 or 0}
  end
  leftOver = nil
end
