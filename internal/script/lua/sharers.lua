-- Shared holders are "h <id> <expiry> <record>". They are ordered by "he <expiry> <id>" and, if they
-- set a limit, by "hl <limit> <id>".

sharers = function()
  local shared = {}

  local function expiryLine(line)
    return 'he ' .. sub(line, $sharer.expiry) .. ' ' .. sub(line, $sharer.id)
  end

  -- insert stores a holder's record, and returns its line. The expiry has its leading zeros.
  local function insert(lock, id, expiry, record)
    local line = 'h ' .. id .. ' ' .. expiry .. ' ' .. record
    call('ZADD', lock.ledger, '0', line, '0', 'he ' .. expiry .. ' ' .. id)
    lock.changed = true
    return line
  end

  local function limitLine(limit, id)
    return format('hl %010d ', limit) .. id
  end

  function shared.find(lock, id)
    local line = firstLine(lock, 'h ' .. id .. ' ')
    local holder = line and parseHolder(sub(line, $sharer.record<))
    if holder then
      holder.line, holder.expiry = line, sub(line, $sharer.expiry) + 0
    end
    return holder
  end

  -- first returns the holder that lapses first.
  function shared.first(lock)
    return shared.find(lock, sub(firstLine(lock, 'he '), $expiry.id))
  end

  -- put adds a holder or rewrites one. It adds before it removes, as an empty ledger is gone.
  function shared.put(lock, holder, expiry)
    local oldLine, oldExpiry = holder.line, holder.expiry
    holder.expiry, holder.line = expiry, insert(lock, holder.id, format('%013d', expiry), formatHolder(holder))
    if oldLine and oldLine ~= holder.line then
      call('ZREM', lock.ledger, oldLine, oldExpiry ~= expiry and expiryLine(oldLine) or '')
    end
  end

  function shared.add(lock, holder, ticket, lifetime)
    shared.put(lock, holder, now + lifetime)
    if ticket.limit > 0 then
      call('ZADD', lock.ledger, '0', limitLine(ticket.limit, ticket.id))
      lock.limited = true
    end
    lock.used = lock.used + ticket.permits
  end

  function shared.remove(lock, holder)
    local permits, limit = match(holder.ticket, '(%d+) (%d+)', $ticket.permits<)
    call('ZREM', lock.ledger, holder.line, expiryLine(holder.line), limit ~= '0' and limitLine(limit + 0, holder.id) or '')
    lock.used, lock.changed = lock.used - permits, true
  end

  -- fits tells whether the holders leave room for a ticket, under the smallest limit.
  function shared.fits(lock, ticket)
    local total, strictest = lock.used + ticket.permits, lock.limited ~= false and firstLine(lock, 'hl ')
    lock.limited = strictest or false
    return (ticket.limit == 0 or total <= ticket.limit) and (not strictest or total <= sub(strictest, $limit.permits) + 0)
  end

  -- reap takes back the permits of holders that have lapsed.
  function shared.reap(lock)
    while lock.used > 0 and not lock.reaped do
      local line = firstLine(lock, 'he ')
      if not line then
        lock.used, lock.changed = 0, true
      elseif sub(line, $expiry.at) + 0 > now then
        lock.reaped = true
      elseif not spendStep(lock) then
        return
      else
        shared.remove(lock, shared.find(lock, sub(line, $expiry.id)))
      end
    end
  end

  -- A batch may have many readers of one name. Once it has found that the lock has no waiter and no
  -- lapsed holder, there is little to decide for them. These two do it, and return false if in doubt.
  local since, expiries = format('%013d', now), {}
  shared.shortcuts = {}

  function shared.shortcuts.acquire(lock, ticket)
    local id, ttl = sub(ticket, $ticket.id), match(ticket, '^r 1 0 (%d+)', $ticket.kind<)
    if not ttl or not mayGrant or lock.limited ~= false or firstLine(lock, 'h ' .. id .. ' ') then
      return false
    end
    local granted = newFences(1)
    expiries[ttl] = expiries[ttl] or format('%013d', now + ttl)
    insert(lock, id, expiries[ttl], format($heading, since, granted) .. ticket)
    lock.used = lock.used + 1
    return granted
  end

  function shared.shortcuts.release(lock, credential)
    local line = lock.used > 1 and firstLine(lock, 'h ' .. sub(credential, $credential.id) .. ' ')
    if not line or sub(line, $sharer.record< + $holder.state< - 1, $sharer.record< + $holder.kind> - 1) ~= credential .. ' r' then
      return false
    end
    call('ZREM', lock.ledger, line, expiryLine(line))
    lock.used, lock.changed, released = lock.used - 1, true, true
  end

  sharers = function() return shared end
  return shared
end
