-- How a lock is read and written. It is a string, which names its one owner or counts shared permits,
-- and a ledger.

-- Few batches need the functions on shared holders, so they are defined on first use.
local sharers

-- parseHolder returns nil for a value that is not a holder's record.
local function parseHolder(value)
  if value and match(value, $holderpattern) and #value > $holder.id> then
    return {since = sub(value, $holder.since), state = sub(value, $holder.state), fence = sub(value, $holder.fence),
      id = sub(value, $holder.id), exclusive = sub(value, $holder.kind) == 'm', ticket = sub(value, $holder.id<)}
  end
end

local function formatHolder(holder)
  return 'holdfast1 ' .. holder.since .. ' ' .. holder.state .. ' ' .. holder.fence .. ' ' .. holder.ticket
end

-- A credential matches the holder that has its ID and no higher fence than it knows of. A higher one
-- comes from the late copy of an acquire, which must not revive a lapsed lease.
local function matches(holder, credential)
  local highest = #credential > $credential.id> and sub(credential, $credential.id> + 1) or sub(credential, $credential.fence)
  return holder and holder.id == sub(credential, $credential.id) and holder.fence <= highest
end

-- newFences returns the first of n fences that are higher than any before. It takes some from the
-- counter in advance, for the rest of the plan.
local nextFence, spareFences = 0, 0
local function newFences(n)
  if spareFences < n then
    nextFence = reserve(counter, n + #plan - 1)
    spareFences = n + #plan - 1
  end
  nextFence, spareFences = nextFence + n, spareFences - n
  heading = nil -- The next free lock may be this one again, and needs a higher fence.
  return nextFence - n
end

-- A heartbeat is "v <client> <alive until> <since>". With it a client keeps all of its waiters alive,
-- so that only a few need check in. A waiter that had lapsed before <since> stays lapsed.
local function findHeartbeat(lock, id)
  local line = firstLine(lock, 'v ' .. sub(id, $id.client))
  return line and {line = line, aliveUntil = sub(line, $heartbeat.alive) + 0, since = sub(line, $heartbeat.since) + 0}
end

-- read returns a string, or enough of a long one to tell it from a lock and from other strings.
local function read(key)
  local value = call('GETRANGE', key, '0', $longest)
  if value and value ~= '' then
    return value
  end
  return call('EXISTS', key) == 1 and '' or pins and pins.restore(key)
end

-- While a lock stays shared, a batch reads and writes its string only once.
local stillShared = {} -- by key

-- open reads a lock. It has an owner, permits in use or a foreign value, or else it is free.
local function open(key, ledger)
  local lock = stillShared[key]
  if lock then
    lock.stepped, lock.unsettled = false, false
    return lock
  end
  local value = read(key)
  lock = {
    key = key, ledger = ledger, value = value, foreign = false, wasShared = false,
    owner = parseHolder(value), lifetime = nil, used = 0, changed = false, -- what is to be written
    queued = nil, limited = nil, reaped = false, -- what has been learnt of the ledger
    stepped = false, unsettled = false, -- the present operation's use of the batch's steps
  }
  if value and not lock.owner then
    local used = match(value, '^' .. $shared .. '(%d+)$')
    lock.used, lock.wasShared, lock.foreign = tonumber(used or 0), used, not used
  end
  if lock.used > 0 and pins and not firstLine(lock, 'he ') then
    -- An allkeys policy has taken the ledger. Its holders cannot renew, so their leases end in a grace.
    local left = math.max(1, math.min(call('PTTL', key), $grace))
    call('PEXPIRE', key, format('%d', left))
    pins.put(key, value, left)
    lock.used, lock.foreign = 0, true
  elseif (not value or lock.foreign) and firstLine(lock, 'h') then -- Shared holders are left over from a string that is gone.
    call('ZREMRANGEBYLEX', ledger, '[h', '(i')
  end
  return lock
end

-- write writes the string. It comes last, because a Cluster node that is giving its slot away
-- refuses to touch a key once it is deleted.
local function write(lock)
  if not lock.changed then
    return
  end
  local value, lifetime = lock.owner and formatHolder(lock.owner), lock.lifetime
  local last = lock.used > 0 and call('ZREVRANGEBYLEX', lock.ledger, '(he ~', '[he ', 'LIMIT', '0', '1')[1]
  if last and not value then
    value, lifetime = format('%s%d', $shared, lock.used), math.max(1, sub(last, $expiry.at) - now)
    keepSet(lock.ledger, lifetime)
  end
  if not value and lock.queued == false then
    call('DEL', lock.key, lock.ledger) -- with any heartbeats
  elseif not value then
    call('DEL', lock.key)
  elseif lifetime then
    call('SET', lock.key, value, 'PX', format('%d', lifetime))
  else
    call('SET', lock.key, value, 'KEEPTTL')
  end
  if pins and value then
    pins.put(lock.key, value, lifetime or call('PTTL', lock.key))
  elseif pins then
    pins.drop(lock.key)
    if lock.queued == false then
      pins.drop(lock.ledger)
    end
  end
end

local function save(lock)
  if lock.wasShared and lock.used > 0 then
    stillShared[lock.key] = lock
  else
    stillShared[lock.key] = nil
    write(lock)
  end
end

-- The whole batch may remove or admit only so many holders and waiters, which bounds the time
-- for which it stops the server. Every operation gets one step, and later ones finish the job.
local steps = 64
local function spendStep(lock)
  steps = steps - 1
  lock.unsettled = steps < 0 and lock.stepped
  lock.stepped = true
  return not lock.unsettled
end
