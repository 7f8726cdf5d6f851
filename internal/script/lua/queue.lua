-- The state machine, and the two operations that a busy mutex needs. Every lock is a request for
-- permits on a name: a mutex takes all, a reader one of any number, a semaphore some of its limit.
--
-- An operation takes its keys and two arguments, may be run twice with the same effect, and returns
-- an answer, or nothing for "done".

local function findHolder(lock, id)
  if lock.owner then
    return lock.owner.id == id and lock.owner or nil
  end
  local holder = lock.used > 0 and sharers().find(lock, id)
  return holder and holder.expiry > now and holder or nil
end

local function fits(lock, ticket)
  return not lock.owner and not lock.foreign and (lock.used == 0 or not ticket.exclusive and sharers().fits(lock, ticket))
end

local function admit(lock, ticket, lifetime)
  local holder = {since = format('%013d', now), state = $held, fence = format('%016d', newFences(ticket.turns)),
    id = ticket.id, exclusive = ticket.exclusive, ticket = ticket.text}
  if ticket.exclusive then
    lock.owner, lock.lifetime, lock.changed = holder, lifetime, true
  else
    sharers().add(lock, holder, ticket, lifetime)
  end
  return holder
end

local function dismiss(lock, holder)
  if holder == lock.owner then
    lock.owner, lock.changed = nil, true
  else
    sharers().remove(lock, holder)
  end
end

-- prolong never shortens.
local function prolong(lock, holder, ttl)
  if holder ~= lock.owner then
    call('ZREM', lock.ledger, '') -- After any removal, a server that is out of memory allows a write.
    sharers().put(lock, holder, math.max(holder.expiry, now + ttl))
  elseif lock.lifetime then
    lock.lifetime = math.max(lock.lifetime, ttl)
  else
    ttl = math.max(call('PTTL', lock.key), ttl)
    call('PEXPIRE', lock.key, format('%d', ttl))
    if pins then
      pins.put(lock.key, lock.value, ttl)
    end
  end
end

-- settle grants to the head of the queue for as long as it fits, and tells each new holder but the
-- caller. Until it is claimed, a grant lasts only as long as the waiter's place would have. Those
-- times run concurrently, so many dead waiters delay the queue no longer than one does.
local function settle(lock, caller)
  if lock.used > 0 then
    sharers().reap(lock)
  end
  while not lock.owner and not lock.foreign and lock.queued ~= false do
    local first = firstInQueue(lock)
    lock.queued = first ~= nil
    if not first then
      return
    end
    local waiter = findWaiter(lock, first)
    local ticket, heartbeat = parseTicket(waiter.ticket), waiter.aliveUntil <= now and findHeartbeat(lock, waiter.id)
    local life = (heartbeat and heartbeat.since <= waiter.aliveUntil and heartbeat or waiter).aliveUntil - now
    if life > 0 and not (mayGrant and fits(lock, ticket)) or not spendStep(lock) then
      return
    end
    removeWaiter(lock, waiter)
    if life > 0 then
      life = math.min(life, ticket.ttl)
      local holder = admit(lock, ticket, life)
      if ticket.exclusive then
        holder.state = $wanted
      end
      if waiter.id ~= caller then
        announce(waiter.id, holder.fence, life)
      end
    end
  end
end

-- obstacle describes what stands in a request's way: how soon it lapses, and a holder's record.
local function obstacle(lock, verdict, number)
  if lock.used > 0 then
    local holder = sharers().first(lock)
    return {verdict, number, holder.expiry - now, formatHolder(holder)}
  end
  local record = lock.owner and formatHolder(lock.owner) or lock.foreign and not lock.wasShared and 'foreign' or ''
  return {verdict, number, call('PTTL', lock.key), record}
end

-- lost answers for a holder that is not there. A replica would say the same of a lock that it has
-- yet to receive, so an empty write first makes it refuse.
local function lost(key)
  if call('EXISTS', key) == 0 then
    call('DEL', key)
  end
  return {'lost'}
end

-- acquire(lock, ledger; ticket, 'all' or '') takes a lock or a place in its queue. Asking again keeps
-- the place alive, or all of the client's places, or claims the grant that came of it.
function operations.acquire(keys, text, all)
  local lock, ticket = open(keys[1], keys[2]), parseTicket(text)
  local waiter = ticket.patience > 0 and findWaiter(lock, ticket.id)
  if waiter then
    putWaiter(lock, ticket, waiter)
  end
  if all == 'all' and (waiter or firstInQueue(lock)) then -- The caller may have been admitted ahead of the rest.
    local old, aliveUntil, since = findHeartbeat(lock, ticket.id), now + ticket.patience, now
    if old then
      call('ZREM', lock.ledger, old.line)
      aliveUntil, since = math.max(aliveUntil, old.aliveUntil), old.aliveUntil > now and old.since or now
    end
    call('ZADD', lock.ledger, '0', 'v ' .. sub(ticket.id, $id.client) .. format(' %013d %013d', aliveUntil, since))
    keepSet(lock.ledger, ticket.patience)
  end

  -- The short path makes even a reader the owner of a free lock. When another request comes to share
  -- or to wait, that reader moves to the ledger. The extra 10 ms cover the time that this run has taken.
  local owner = lock.owner
  if owner and not owner.exclusive and owner.id ~= ticket.id and (ticket.patience > 0 or not ticket.exclusive) then
    lock.owner = nil
    sharers().add(lock, owner, parseTicket(owner.ticket), call('PTTL', lock.key) + 10)
  end

  settle(lock, ticket.id)
  local holder = findHolder(lock, ticket.id)
  local room = not holder and not lock.queued and fits(lock, ticket)
  if holder then
    prolong(lock, holder, ticket.ttl)
  elseif room and mayGrant then
    holder = admit(lock, ticket, ticket.ttl)
  elseif ticket.patience > 0 then
    if not waiter then
      putWaiter(lock, ticket)
    end
    if lock.owner and lock.owner.state == $held then
      lock.owner.state, lock.changed = $wanted, true
    end
  end
  save(lock)
  if holder then
    return holder.fence + 0
  elseif lock.unsettled then
    return {'unsettled'}
  elseif ticket.patience == 0 then
    return room and {'grace'} or obstacle(lock, 'busy', 0)
  end
  return obstacle(lock, 'queued', firstInQueue(lock) == ticket.id and 1 or 0)
end

-- release(lock, ledger; credential) gives up a grant or a place in the queue, and hands the lock on.
function operations.release(keys, credential)
  local lock, id = open(keys[1], keys[2]), sub(credential, $credential.id)
  local holder, answer = findHolder(lock, id), nil
  if matches(holder, credential) then
    dismiss(lock, holder)
    released, heading, answer = true, nil, holder.state == $revoked and {'revoked'} or nil
  else
    local waiter = findWaiter(lock, id)
    if waiter then
      removeWaiter(lock, waiter)
    elseif not isReplay() then
      answer = lost(lock.key)
    end
  end
  settle(lock)
  save(lock)
  return answer
end
