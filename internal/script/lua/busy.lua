-- The short path for a mutex that has an owner: a request joins its queue, or the owner hands it to the
-- next mutex in line. It spares a lone operation the cost of defining the full ones, which a larger
-- batch shares. If it is unsure or fails, the full operation runs as if it were a second copy.

if plan[1] and not plan[2] and not pins and (verbs.acquire and leftOver or verbs.release and mayGrant) then
  local function join(lock, owner, text)
    local ticket = parseTicket(text)
    if ticket.patience == 0 or ticket.id == sub(owner, $holder.id) or findWaiter(lock, ticket.id) then
      return false
    end
    putWaiter(lock, ticket)
    if sub(owner, $holder.state) == $held then
      owner = sub(owner, 1, $holder.state< - 1) .. $wanted .. sub(owner, $holder.state> + 1)
      call('SET', lock.key, owner, 'KEEPTTL')
    end
    return {'queued', firstInQueue(lock) == ticket.id and 1 or 0, call('PTTL', lock.key), owner}
  end

  local function handOver(lock, owner, credential)
    if sub(owner, $holder.state) ~= $wanted or sub(owner, $holder.fence<, $holder.id>) ~= sub(credential, $credential.fence<) then
      return false
    end
    local first = firstInQueue(lock)
    if first then
      local waiter = findWaiter(lock, first)
      local ticket = parseTicket(waiter.ticket)
      if waiter.aliveUntil <= now or not ticket.exclusive then
        return false
      end
      local granted, life = reserve(counter, ticket.turns), math.min(waiter.aliveUntil - now, ticket.ttl)
      removeWaiter(lock, waiter)
      call('SET', lock.key, format($wantedheading, now, granted) .. ticket.text, 'PX', format('%d', life))
      announce(first, granted, life)
    else
      call('DEL', lock.key, lock.ledger)
    end
    released = true
  end

  local position, _, operands, argument = unpack(plan[1])
  local owner = try('GETRANGE', operands[1], '0', $longest)
  if type(owner) == 'string' and match(owner, $holderpattern) and sub(owner, $holder.kind) == 'm' then
    local ok, answer = pcall(verbs.acquire and join or handOver, {key = operands[1], ledger = operands[2]}, owner, argument)
    if ok and answer ~= false then
      plan[1] = nil
      if answer then
        reply[3], reply[4] = position - 1, answer
      end
    end
  end
end
