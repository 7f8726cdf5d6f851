-- The part of the short path that takes free locks.

-- The heading is a holder's record up to its ticket. One fence, and so one heading, serves all the free
-- locks of a batch, since their names differ.
local heading

if takes > 0 then
  local start, spec, ttl, taken = base + heldLocks + 1, nil, nil, nil
  -- A ledger means waiters, whom nobody may overtake.
  -- The SET NX of Kvrocks, which always has pins, would replace a key of another type.
  local noLedgers = takenLocks > 1 and not spread and
    call('EXISTS', unpack(keys, pins and start or start + takenLocks, start + 2 * takenLocks - 1)) == 0
  local pinned, first = pins and pins.among(keys, start, start + takenLocks - 1), start
  for i = 1, takes do
    local mark, width = string.byte(manifest, at, at + 1)
    if mark == 43 then -- '+'
      run = run + 1
      spec, ttl = ARGV[run], string.match(ARGV[run], '^ . %d+ %d+ (%d+)')
    end
    local id, last, record, refused = sub(manifest, at + 2, at + 1 + $ticket.id>), first + width - 1, nil, nil
    at = at + 2 + $ticket.id>

    for j = first, last do
      local key = keys[j]
      local free = mayGrant and key ~= taken and (noLedgers or try('EXISTS', key, keys[j + takenLocks]) == 0) and
        not (pins and pinned[j - start + 1])
      if free and (spread or not heading) then
        local source = spread and keys[start + 2 * takenLocks + i - 1] or counter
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
      record = free and (record or heading .. id .. spec)
      local set = record and try('SET', key, record, 'NX', 'PX', ttl)
      taken = key -- by this request or an earlier one, which saves asking for the next reader
      if not (set and set.ok) then
        refused = j
        break
      end
    end

    if refused then
      local operands = {false, false} -- with room for one lock and its ledger
      for j = 1, width do
        operands[j], operands[width + j] = keys[first + j - 1], keys[first + takenLocks + j - 1]
      end
      if refused > first then -- It gets all of its locks or none.
        call('DEL', unpack(keys, first, refused - 1))
      end
      leftOver = leftOver or {}
      leftOver[#leftOver + 1] = {holders + i, width > 1 and 'take' or 'acquire', operands, id .. spec, ttl}
    elseif pins then
      for j = first, last do
        pins.put(keys[j], record, ttl)
      end
    elseif spread then
      reply = reply or {0, 0}
      reply[#reply + 1] = holders + i - 1
      reply[#reply + 1] = fence
    end
    first = last + 1
  end
end
