-- Shared holders are "h <id> <expiry> <record>". They are ordered by "he <expiry> <id>" and, if they
-- set a limit, by "hl <limit> <id>".

sharers = function()
  local shared = {}

  local function expiryLine(line)
    return 'he ' .. sub(line, $sharer.expiry) .. ' ' .. sub(line, $sharer.id)
  end

  -- linesOf returns a holder's two lines. The expiry has its leading zeros.
  local function linesOf(id, expiry, record)
    return 'h ' .. id .. ' ' .. expiry .. ' ' .. record, 'he ' .. expiry .. ' ' .. id
  end

  shared.linesOf, shared.expiryLine = linesOf, expiryLine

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
    local line, byExpiry = linesOf(holder.id, format('%013d', expiry), formatHolder(holder))
    call('ZADD', lock.ledger, '0', line, '0', byExpiry)
    holder.expiry, holder.line, lock.changed = expiry, line, true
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

  sharers = function() return shared end
  return shared
end
