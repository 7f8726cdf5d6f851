-- The part of the short path that takes free locks.

-- The heading is a holder's record up to its ticket. One fence, and so one heading, serves all the free
-- locks of a batch, since their names differ.
local heading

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
      local source = spread and keys[first + 2 * takes + i] or counter
      local reserved = try('HINCRBY', source, 'fence', '1')
      if type(reserved) ~= 'number' or reserved <= sub(manifest, $manifest.floor) + 0 then
        $include.clock
        $include.reserve
        free, reserved = pcall(reserve, source, 1)
      end
      if free then
        fence, heading = reserved, string.format($heading, sub(manifest, $manifest.since), reserved)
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
