-- A bundle is the readers that one batch brings to a lock, or takes from it.

-- lookUp returns a function that finds the lines of the holders in a bundle, each once. A client's IDs
-- sort in order of issue, so one read is likely to get them all.
local function lookUp(lock, ids)
  local low, high, lines = ids[1], ids[1], {}
  for i = 2, #ids do
    low, high = ids[i] < low and ids[i] or low, ids[i] > high and ids[i] or high
  end
  local found = call('ZRANGEBYLEX', lock.ledger, '[h ' .. low, '(h ' .. high .. '~', 'LIMIT', '0', format('%d', 4 * #ids))
  for i = 1, #found do
    lines[sub(found[i], $sharer.id)] = found[i]
  end
  return function(id)
    local line = lines[id] or #found == 4 * #ids and firstLine(lock, 'h ' .. id .. ' ')
    lines[id] = 'seen'
    return line
  end
end

-- These two serve a bundle of readers with one write, where the lock has no waiter and no lapsed holder.
-- They return an answer for each, which is false where they are in doubt.

function shared.acquireAll(lock, ids, spec)
  local lineOf, answers, added = lookUp(lock, ids), {}, {}
  local first, since, expiry = newFences(#ids) - 1, format('%013d', now), format('%013d', now + match(spec, '^ r 1 0 (%d+)'))
  for i = 1, #ids do
    answers[i] = not lineOf(ids[i]) and first + i
    if answers[i] then
      local size, line, byExpiry = #added, linesOf(ids[i], expiry, format($heading, since, first + i) .. ids[i] .. spec)
      added[size + 1], added[size + 2], added[size + 3], added[size + 4] = '0', line, '0', byExpiry
    end
  end
  if added[1] then
    call('ZADD', lock.ledger, unpack(added))
    lock.used, lock.changed = lock.used + #added / 4, true
  end
  return answers
end

function shared.releaseAll(lock, credentials)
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
