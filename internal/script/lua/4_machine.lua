-- The state machine. Every lock is a request for permits on a name: a mutex takes all, a reader
-- one of any number, a semaphore some of its limit.

-- The whole batch may remove or admit only so many holders and waiters, which bounds the time
-- for which it stops the server. Every operation gets one step, and later ones finish the job.
local steps = 64
local function spendStep(lock)
  steps = steps - 1
  lock.unsettled = steps < 0 and lock.stepped
  lock.stepped = true
  return not lock.unsettled
end

local function findHolder(lock, id)
  if lock.owner then
    return lock.owner.id == id and lock.owner or nil
  end
  local holder = lock.used > 0 and findSharer(lock, id)
  return holder and holder.expiry > now and holder or nil
end

-- fits tells whether the present holders leave room for a ticket, under the smallest limit.
local function fits(lock, ticket)
  if lock.owner or lock.foreign then
    return false
  elseif lock.used == 0 or ticket.exclusive then
    return lock.used == 0
  end
  local wanted, strictest = lock.used + ticket.permits, lock.limited ~= false and firstLine(lock, 'hl ')
  lock.limited = strictest or false
  return (ticket.limit == 0 or wanted <= ticket.limit)
    and (not strictest or wanted <= tonumber(sub(strictest, 4, 13)))
end

local function addSharer(lock, holder, ticket, lifetime)
  putSharer(lock, holder, now + lifetime)
  if ticket.limit > 0 then
    call('ZADD', lock.ledger, '0', limitLine(ticket.limit, ticket.id))
    lock.limited = true
  end
  lock.used = lock.used + ticket.permits
end

local since
local function admit(lock, ticket, lifetime)
  local first, last = reserve(ticket.turns)
  since = since or format('%013d', now)
  local holder = {since = since, state = HELD, fence = ticket.turns == 1 and last or format('%016d', first),
    id = ticket.id, ticket = ticket.text}
  if ticket.exclusive then
    lock.owner, lock.lifetime, lock.changed = holder, lifetime, true
  else
    addSharer(lock, holder, ticket, lifetime)
  end
  return holder
end

-- The short path makes even a reader the owner of a free lock. makeRoom moves such an owner to the
-- ledger once another comes to share or to wait, with slack for the time that this run has taken.
local function makeRoom(lock, ticket)
  local owner = lock.owner
  if owner and sub(owner.ticket, 26, 26) ~= 'm' and owner.id ~= ticket.id
      and (ticket.patience > 0 or not ticket.exclusive) then
    lock.owner = nil
    addSharer(lock, owner, parseTicket(owner.ticket), call('PTTL', lock.key) + 10)
  end
end

local function dismiss(lock, holder)
  if holder == lock.owner then
    lock.owner = nil
  else
    local permits, limit = match(holder.ticket, '(%d+) (%d+)', 28)
    call('ZREM', lock.ledger, holder.line, expiryLine(holder.line), limit ~= '0' and limitLine(limit + 0, holder.id) or '')
    lock.used = lock.used - permits
  end
  lock.changed = true
end

-- prolong never shortens. It always writes, so that a WAIT that follows it covers the grant.
local function prolong(lock, holder, ttl)
  if holder ~= lock.owner then
    call('ZREM', lock.ledger, '') -- after any removal, a server out of memory allows the rest
    putSharer(lock, holder, math.max(holder.expiry, now + ttl))
  elseif lock.lifetime then
    lock.lifetime = math.max(lock.lifetime, ttl)
  else
    call('PEXPIRE', lock.key, format('%d', math.max(call('PTTL', lock.key), ttl)))
  end
end

-- reap takes back the permits of shared holders that have lapsed.
local function reap(lock)
  while lock.used > 0 and not lock.reaped do
    local line = firstLine(lock, 'he ')
    if not line then
      lock.used, lock.changed = 0, true
    elseif tonumber(sub(line, 4, 16)) > now then
      lock.reaped = true
    elseif not spendStep(lock) then
      return
    else
      dismiss(lock, findSharer(lock, sub(line, 18)))
    end
  end
end

-- promote grants to the head of the queue for as long as it fits, and tells each new holder but
-- the caller. Until it is claimed a grant lasts no longer than its waiter was known to live, so
-- any number of dead waiters cost one such time together.
local function promote(lock, caller)
  while not lock.owner and not lock.foreign and lock.queued ~= false do
    local id = firstWaiterID(lock)
    lock.queued = id ~= nil
    if not id then
      return
    end
    local waiter = findWaiter(lock, id)
    local ticket, life = parseTicket(waiter.ticket), lifeOf(lock, waiter)
    if life > 0 and not (fits(lock, ticket) and mayGrant()) or not spendStep(lock) then
      return
    end
    removeWaiter(lock, waiter)
    if life > 0 then
      life = math.min(life, ticket.ttl)
      local holder = admit(lock, ticket, life)
      if ticket.exclusive then
        holder.state = WANTED
      end
      if id ~= caller then -- an ACL may forbid the channel: then the waiter finds out by polling
        redis.pcall('PUBLISH', 'holdfast:' .. clientOf(id),
          id .. ' ' .. holder.fence .. format(' %d %d', micros, life))
      end
    end
  end
end

local function settle(lock, caller)
  reap(lock)
  promote(lock, caller)
end
