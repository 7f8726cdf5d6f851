-- The part of the short path that takes free locks.

-- reserve returns the first of n new fences. A counter that is absent, or behind what the client
-- knows, takes the clock as its floor, so fences go on rising after it has been lost.
local function reserve(key, n)
  local last, floor = try('HINCRBY', key, 'fence', n), sub(manifest, $manifest.floor) + 0 -- An ACL may forbid HINCRBY.
  if type(last) ~= 'number' or last - n < floor then
    last = math.max(call('HGET', key, 'fence') or 0, clock(), floor) + n
    call('HSET', key, 'fence', string.format('%d', last))
  end
  return last - n + 1
end

-- The heading is a holder's record up to its ticket. One fence, and so one heading, serves all the free
-- locks of a batch, since their names differ.
local HEADING, heading = 'holdfast1 %s h %016d ', nil

if takes > 0 then
  local first, spec, ttl, taken = base + holders + 1, nil, nil, nil
  -- A ledger means waiters, whom nobody may overtake.
  -- The SET NX of Kvrocks, which always has pins, would replace a key of another type.
  local noLedgers = takes > 1 and not spread and call('EXISTS', unpack(keys, pins and first or first + takes, first + 2 * takes - 1)) == 0
  local pinned = pins and pins.among(keys, first, first + takes - 1)
  for i = 0, takes - 1 do
    if string.byte(manifest, at) == 43 then -- '+'
      run = run + 1
      spec, ttl = ARGV[run], string.match(ARGV[run], '^ . %d+ %d+ (%d+)')
    end
    local key, ledger, id = keys[first + i], keys[first + takes + i], sub(manifest, at + 1, at + $ticket.id>)
    at = at + 1 + $ticket.id>

    local free = mayGrant and key ~= taken and (noLedgers or try('EXISTS', key, ledger) == 0) and not (pins and pinned[i + 1])
    if free and (spread or not heading) then
      local reserved
      free, reserved = pcall(reserve, spread and keys[first + 2 * takes + i] or counter, '1')
      if free then
        fence, heading = reserved, string.format(HEADING, sub(manifest, $manifest.since), reserved)
      end
    end
    local record = free and heading .. id .. spec
    local set = record and try('SET', key, record, 'NX', 'PX', ttl)
    taken = key -- by this request or an earlier one, which saves asking for the next reader
    if not (set and set.ok) then
      leftOver = leftOver or {}
      leftOver[#leftOver + 1] = {holders + i + 1, 'acquire', {key, ledger}, id .. spec}
    elseif pins then
      pins.put(key, record, ttl)
    elseif spread then
      reply = reply or {0, 0}
      reply[#reply + 1] = holders + i
      reply[#reply + 1] = fence
    end
  end
end

local function isReplay()
  return counter and call('HGET', counter, sub(manifest, $manifest.receipt> - 1, $manifest.receipt>)) == sub(manifest, $manifest.receipt)
end

if leftOver and (spread or checked and onlyReleases and call('HGET', counter, 'term') ~= sub(manifest, stampAt)) then
  -- These are sent again under another receipt, so the client must be told if this batch has run before.
  local answer = {spread and 'undeclared' or 'stale', isReplay() and 1 or 0}
  reply = reply or {0, 0}
  for _, operation in ipairs(leftOver) do
    reply[#reply + 1] = operation[1] - 1
    reply[#reply + 1] = answer
  end
  leftOver = nil
end
