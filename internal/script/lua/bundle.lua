-- A bundle is the readers that one batch brings to a lock, or takes from it. Where the lock has no waiter
-- and no lapsed holder there is little to decide, so one read and one write serve them all.

local linesOf, expiryLine = sharers().linesOf, sharers().expiryLine

-- lookUp returns the lines of the holders that have some IDs, by ID. The IDs come sorted, since Lua would
-- compare them by the server's locale. A client issues them in that order, so few others lie between them,
-- and one read mostly gets them all.
local function lookUp(lock, ids)
  local limit, lines = 4 * #ids, {}
  local found = call('ZRANGEBYLEX', lock.ledger, '[h ' .. ids[1], '(h ' .. ids[#ids] .. '~', 'LIMIT', '0', format('%d', limit))
  for i = 1, #found do
    lines[sub(found[i], $sharer.id)] = found[i]
  end
  if #found == limit then
    for _, id in ipairs(ids) do
      lines[id] = lines[id] or firstLine(lock, 'h ' .. id .. ' ')
    end
  end
  return lines
end

-- These two return the members' answers by index. As from an operation, nil means done. False means that
-- the member needs the full operation, as does a second copy of one.

local function acquireAll(lock, ids, spec)
  local lines, answers, added, count = lookUp(lock, ids), {}, {}, 0
  local since, expiry = format('%013d', now), format('%013d', now + match(spec, '^ r 1 0 (%d+)'))
  local first = newFences(#ids)
  for i = 1, #ids do
    local id = ids[i]
    answers[i] = not lines[id] and id ~= ids[i - 1] and first + i - 1
    if answers[i] then
      local at, line, byExpiry = 4 * count, linesOf(id, expiry, format($heading, since, answers[i]) .. id .. spec)
      added[at + 1], added[at + 2], added[at + 3], added[at + 4] = '0', line, '0', byExpiry
      count = count + 1
    end
  end
  if count > 0 then
    call('ZADD', lock.ledger, unpack(added))
    lock.used, lock.changed = lock.used + count, true
  end
  return answers
end

local function releaseAll(lock, credentials)
  local ids, answers, removed, count = {}, {}, {}, 0
  for i = 1, #credentials do
    ids[i] = sub(credentials[i], $credential.id)
  end
  local lines = lookUp(lock, ids)
  for i = 1, #ids do
    local line = ids[i] ~= ids[i - 1] and lines[ids[i]]
    local stateToKind = line and sub(line, $sharer.record< + $holder.state< - 1, $sharer.record< + $holder.kind> - 1)
    -- It must be a reader with this fence that is not revoked. The last holder must also remove the string.
    if stateToKind == credentials[i] .. ' r' and lock.used - count > 1 then
      removed[2 * count + 1], removed[2 * count + 2] = line, expiryLine(line)
      count = count + 1
    else
      answers[i] = false
    end
  end
  if count > 0 then
    call('ZREM', lock.ledger, unpack(removed))
    lock.used, lock.changed, released = lock.used - count, true, true
  end
  return answers
end

-- performBundle takes IDs and a spec, or credentials and ''. It performs the first members one by one,
-- until they have shown that the rest can go together. It returns the position of the last.
performBundle = function(position, operands, text, spec)
  local verb, size, together, members = 'acquire', $ticket.id>, acquireAll, {}
  if spec == '' then
    verb, size, together = 'release', $credential.id>, releaseAll
  end
  for at = 1, #text, size do
    local lock, member = stillShared[operands[1]], sub(text, at, at + size - 1)
    if lock and lock.reaped and lock.queued == false and (verb == 'release' or mayGrant and lock.limited == false) then
      members[#members + 1] = member
    else
      perform(position, verb, operands, member .. spec)
      position = position + 1
    end
  end
  if members[1] then
    local ok, answers = pcall(together, stillShared[operands[1]], members, spec)
    for i = 1, #members do
      if ok and answers[i] ~= false then
        report(position + i - 1, answers[i])
      else
        perform(position + i - 1, verb, operands, members[i] .. spec)
      end
    end
  end
  return position + #members - 1
end
