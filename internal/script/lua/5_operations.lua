-- The operations. Each takes its keys and two arguments, may be run twice with the same effect,
-- and returns an answer, or nothing for "done".

local operations = {}

-- obstacle describes what stands in a request's way: how soon it lapses, and a holder's record.
local function obstacle(lock, verdict, number)
  if lock.used > 0 then
    local holder = findSharer(lock, sub(firstLine(lock, 'he '), 18))
    return {verdict, number, holder.expiry - now, formatHolder(holder)}
  end
  local record = lock.owner and formatHolder(lock.owner) or lock.foreign and 'foreign' or ''
  return {verdict, number, call('PTTL', lock.key), record}
end

-- lost answers for a claim that is not there. A replica would say the same of a lock that it has
-- yet to receive, so an empty write first makes it refuse.
local function lost(key)
  if call('EXISTS', key) == 0 then
    call('DEL', key)
  end
  return {'lost'}
end

local function isReplay()
  return receipt ~= '' and call('HGET', counterKey, sub(receipt, -2)) == receipt
end

-- acquire(lock, ledger; ticket, 'vouch' or '') takes a lock or a place in its queue. Asking again
-- keeps the place alive, or claims the grant that came of it.
function operations.acquire(keys, text, vouch)
  local lock, ticket = open(keys[1], keys[2]), parseTicket(text)
  local waiter = ticket.patience > 0 and findWaiter(lock, ticket.id)
  if waiter then
    putWaiter(lock, ticket, waiter)
    if vouch == 'vouch' then
      putVoucher(lock, ticket)
    end
  end
  makeRoom(lock, ticket)
  settle(lock, ticket.id)
  local holder = findHolder(lock, ticket.id)
  if holder then
    prolong(lock, holder, ticket.ttl)
  elseif not (lock.owner or lock.foreign or mayGrant()) then
    save(lock)
    return {'unvetted'}
  elseif not lock.queued and fits(lock, ticket) then
    holder = admit(lock, ticket, ticket.ttl)
  elseif ticket.patience > 0 then
    if not waiter then
      putWaiter(lock, ticket)
    end
    if lock.owner and lock.owner.state == HELD then
      lock.owner.state, lock.changed = WANTED, true
    end
  end
  save(lock)
  if holder then
    return tonumber(holder.fence)
  elseif lock.unsettled then
    return {'unsettled'}
  elseif ticket.patience == 0 then
    return obstacle(lock, 'busy', 0)
  end
  return obstacle(lock, 'queued', firstWaiterID(lock) == ticket.id and 1 or 0)
end

-- release(lock, ledger; claim) gives up a grant or a place in the queue, and hands the lock on.
function operations.release(keys, claim)
  local lock, id = open(keys[1], keys[2]), claimedID(claim)
  local holder, answer = findHolder(lock, id), nil
  if answersTo(holder, claim) then
    dismiss(lock, holder)
    released, answer = true, holder.state == REVOKED and {'revoked'} or nil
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

-- renew(lock, ledger; claim, ttl) prolongs a shared grant. A TTL of 0 only checks it.
function operations.renew(keys, claim, ttl)
  local lock = open(keys[1], keys[2])
  local holder = findHolder(lock, claimedID(claim))
  if not answersTo(holder, claim) then
    return lost(lock.key)
  elseif holder.state == REVOKED then
    return {'revoked'}
  elseif ttl ~= '0' then
    prolong(lock, holder, tonumber(ttl))
    settle(lock)
    save(lock)
  end
end

-- The next three work on any number of owned locks. Extend and drop name no key that may be absent,
-- so a holder can use them while Cluster moves its slot.

-- take(locks..., ledgers...; ticket, ttl) takes all or none, and never queues.
local expiries = {} -- by TTL
function operations.take(keys, ticket, ttl)
  local n, mine, missing, highest = #keys / 2, {}, #keys / 2, 0
  if call('EXISTS', unpack(keys)) > 0 then
    for i = 1, n do
      if call('EXISTS', keys[i], keys[n + i]) > 0 then
        local lock = open(keys[i], keys[n + i])
        settle(lock)
        save(lock)
        mine[i] = findHolder(lock, sub(ticket, 1, 24))
        if mine[i] then
          prolong(lock, mine[i], tonumber(ttl))
          missing, highest = missing - 1, math.max(highest, tonumber(mine[i].fence))
        elseif lock.unsettled then
          return {'unsettled'}
        elseif lock.queued or not fits(lock, {exclusive = true}) then
          return obstacle(lock, 'busy', i - 1)
        end
      end
    end
  end
  if missing == 0 then
    return highest
  elseif not mayGrant() then
    return {'unvetted'}
  end
  local record, expiry, writes, last = stampFree() .. ticket, expiries[ttl], {}, 0
  for i = 1, n do
    if not mine[i] then
      writes[last + 1], writes[last + 2], last = keys[i], record, last + 2
    end
  end
  if not expiry then
    expiry = expiryOf(ttl)
    call('PEXPIREAT', writes[1], expiry) -- so that an ACL refuses it before any key lacks a TTL
    expiries[ttl] = expiry
  end
  call('MSET', unpack(writes))
  for i = 1, last, 2 do
    call('PEXPIREAT', writes[i], expiry)
  end
  return math.max(highest, stampedFence)
end

-- extend(locks...; claim, ttl) prolongs all or none, and records the claim's fence on each. The
-- counter is raised to it if the batch has the counter. A TTL of 0 only checks.
function operations.extend(keys, claim, ttl, hasCounter)
  local values, outdated = call('MGET', unpack(keys)), nil
  for i = 1, #keys do
    if not values[i] or sub(values[i], 25, 67) ~= claim then
      local holder = parseHolder(values[i])
      if not answersTo(holder, claim) then
        return lost(keys[i])
      elseif holder.state == REVOKED then
        return {'revoked'}
      elseif holder.fence ~= claimedFence(claim) then
        holder.fence, outdated = claimedFence(claim), outdated or {}
        outdated[keys[i]] = formatHolder(holder)
      end
    end
  end
  if ttl == '0' then
    return
  end
  for i = 1, #keys do
    local left = call('PTTL', keys[i])
    call('PEXPIRE', keys[i], left > tonumber(ttl) and left or ttl)
  end
  if outdated then
    for key, record in pairs(outdated) do
      call('SET', key, record, 'KEEPTTL')
    end
    if hasCounter and lastFence() < tonumber(claimedFence(claim)) then
      call('HSET', counterKey, 'fence', claimedFence(claim))
      counter, stamp = tonumber(claimedFence(claim)), nil
    end
  end
end

-- drop(locks...; claim) deletes those that the claim owns, and lists the ones with waiters.
function operations.drop(keys, claim)
  local values, mine, answer, undisturbed = call('MGET', unpack(keys)), {}, {'done'}, nil
  for i = 1, #keys do
    if values[i] and (values[i] == undisturbed or sub(values[i], 25, 67) == claim) then
      mine[#mine + 1], undisturbed = keys[i], values[i]
    else
      local holder = parseHolder(values[i])
      if answersTo(holder, claim) then
        mine[#mine + 1] = keys[i]
        answer[1] = holder.state == REVOKED and 'revoked' or answer[1]
        answer[#answer + 1] = holder.state ~= HELD and i - 1 or nil
      elseif #keys == 1 and values[i] and sub(values[i], 1, #SHARED) == SHARED then
        return {'shared', isReplay() and 1 or 0}
      elseif answer[1] == 'done' and not isReplay() then
        answer[1] = lost(keys[i])[1]
      end
    end
  end
  if mine[1] then
    call('DEL', unpack(mine))
    released = true
  end
  return (answer[2] or answer[1] ~= 'done') and answer or nil
end

-- inspect(lock, ledger; after, before) returns the string and a page of the ledger's lines. A
-- foreign value may be a secret, so only its digest leaves the server.
function operations.inspect(keys, after, before)
  local value, size = read(keys[1]) or '', math.max(1, steps * 16)
  local left = call('PTTL', keys[1])
  if left ~= -2 and not parseHolder(value) and not match(value, '^' .. SHARED .. '%d+$') then
    value = 'foreign ' .. redis.sha1hex(value)
  end
  local lines = call('ZRANGEBYLEX', keys[2], '(' .. after, '(' .. before, 'LIMIT', 0, size)
  steps = steps - math.floor(#lines / 16)
  return {'done', #lines == size and 1 or 0, left, value, unpack(lines)}
end

-- revoke(lock, ledger; id or digest, 'now' or '') names its holder, so that a second run cannot
-- hit the next one.
function operations.revoke(keys, target, when)
  local lock = open(keys[1], keys[2])
  local holder = findHolder(lock, target)
  if lock.foreign and redis.sha1hex(lock.value) == target then
    lock.foreign, lock.changed = false, true
  elseif not holder then
    return
  elseif when == 'now' then
    dismiss(lock, holder)
    stamp = nil -- This holder may have the batch's fence, and the next needs a higher one.
  else
    holder.state, lock.changed = REVOKED, true
    prolong(lock, holder, 1)
  end
  settle(lock)
  save(lock)
end

-- lastRun(marker) returns when the last successful run began, in milliseconds, or 0.
function operations.lastRun(keys)
  return {'done', tonumber(match(read(keys[1]) or '', '^once1 (%d+)$') or 0)}
end

-- markRun(marker; began, period) remembers a successful run until its period is over.
function operations.markRun(keys, began, period)
  local left = tonumber(began) + tonumber(period) - now
  if left > 0 then
    began = math.max(tonumber(began), operations.lastRun(keys)[2])
    left = math.max(left, call('PTTL', keys[1]))
    left = format('%d', left)
    call('PEXPIRE', keys[1], left) -- lets the SET through on a server that is out of memory
    call('SET', keys[1], format('once1 %d', began), 'PX', left)
  end
end
