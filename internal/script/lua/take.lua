-- The part of the short path that takes free locks.

-- The heading is a holder's record up to its ticket. One fence, and so one heading, serves all the free
-- locks of a batch, since their names differ.
local heading

if takes > 0 then
  local start, spec, ttl, taken = base + heldLocks + 1, nil, nil, nil
  -- A ledger means waiters, whom nobody may overtake. SET NX tells whether a lock is there, but that is too
  -- late for a take of several. And on Kvrocks, which always has pins, it would replace a key of another type.
  local allVacant = takenLocks > 1 and not spread and
    call('EXISTS', unpack(keys, (pins or takenLocks > takes) and start or start + takenLocks, start + 2 * takenLocks - 1)) == 0
  local pinned, first = pins and pins.among(keys, start, start + takenLocks - 1), start
  for i = 1, takes do
    local mark, width = string.byte(manifest, at, at + 1)
    if mark == 43 then -- '+'
      run = run + 1
      spec, ttl = ARGV[run], string.match(ARGV[run], '^ . %d+ %d+ (%d+)')
    end
    local id, last = sub(manifest, at + 2, at + 1 + $ticket.id>), first + width - 1
    at = at + 2 + $ticket.id>

    local free = mayGrant and keys[first] ~= taken
    taken = keys[first] -- by this request or an earlier one, which saves asking for the next
    if free and not allVacant and width == 1 then
      free = try('EXISTS', taken, keys[first + takenLocks]) == 0
    elseif free and not allVacant then
      free = try('EXISTS', unpack(keys, first, last)) == 0 and try('EXISTS', unpack(keys, first + takenLocks, last + takenLocks)) == 0
    end
    if pins then
      for j = first, last do
        free = free and not pinned[j - start + 1]
      end
    end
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

    local record, unset = free and heading .. id .. spec, first
    while record and unset <= last do
      local set = try('SET', keys[unset], record, 'NX', 'PX', ttl)
      if not (set and set.ok) then
        break
      end
      unset = unset + 1
    end

    if unset <= last then
      if unset > first then -- An earlier take of this batch has one of its locks, and it gets all or none.
        try('DEL', unpack(keys, first, unset - 1))
      end
      local operands = {unpack(keys, first, last)}
      for j = 1, width do
        operands[width + j] = keys[first + takenLocks + j - 1]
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
