-- A bundle is the readers that one batch brings to a lock, or takes from it. Where the lock has no waiter
-- and no lapsed holder there is little to decide, so one read and one write serve them all.

local linesOf, expiryLine = sharers().linesOf, sharers().expiryLine

-- lookUp returns a function that finds the line of a holder with one of the IDs. Asked again for an ID, it
-- returns something that is no line. A client's IDs sort in order of issue, so one read mostly gets them all.
local function lookUp(lock, ids)
  local low, high, most, lines = ids[1], ids[1], 4 * #ids, {}
  for i = 2, #ids do
    low, high = ids[i] < low and ids[i] or low, ids[i] > high and ids[i] or high
  end
  local found = call('ZRANGEBYLEX', lock.ledger, '[h ' .. low, '(h ' .. high .. '~', 'LIMIT', '0', format('%d', most))
  for i = 1, #found do
    lines[sub(found[i], $sharer.id)] = found[i]
  end
  return function(id)
    local line = lines[id] or #found == most and firstLine(lock, 'h ' .. id .. ' ')
    lines[id] = 'asked'
    return line
  end
end

-- These two return an answer for each member, which is false if it needs the full operation.

local function acquireAll(lock, ids, spec)
  local lineOf, answers, added = lookUp(lock, ids), {}, {}
  local since, expiry = format('%013d', now), format('%013d', now + match(spec, '^ r 1 0 (%d+)'))
  local first = newFences(#ids)
  for i = 1, #ids do
    answers[i] = not lineOf(ids[i]) and first + i - 1
    if answers[i] then
      local size, line, byExpiry = #added, linesOf(ids[i], expiry, format($heading, since, answers[i]) .. ids[i] .. spec)
      added[size + 1], added[size + 2], added[size + 3], added[size + 4] = '0', line, '0', byExpiry
    end
  end
  if added[1] then
    call('ZADD', lock.ledger, unpack(added))
    lock.used, lock.changed = lock.used + #added / 4, true
  end
  return answers
end

local function releaseAll(lock, credentials)
  local ids, answers, removed = {}, {}, {}
  for i = 1, #credentials do
    ids[i] = sub(credentials[i], $credential.id)
  end
  local lineOf = lookUp(lock, ids)
  for i = 1, #ids do
    local line = lock.used > #removed / 2 + 1 and lineOf(ids[i]) -- The last holder must also remove the string.
    if line and sub(line, $sharer.record< + $holder.state< - 1, $sharer.record< + $holder.kind> - 1) == credentials[i] .. ' r' then
      removed[#removed + 1] = line
      removed[#removed + 1] = expiryLine(line)
    else
      answers[i] = false
    end
  end
  if removed[1] then
    call('ZREM', lock.ledger, unpack(removed))
    lock.used, lock.changed, released = lock.used - #removed / 2, true, true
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
