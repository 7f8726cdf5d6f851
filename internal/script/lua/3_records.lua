-- What is stored, and how it is read and written. A lock is a string, which names its one owner
-- or counts shared permits, and a ledger of its waiters and shared holders. The ledger is a sorted
-- set of lines with equal scores, so a line is found by its beginning.

local match = string.match
local now = math.floor(clock() / 1000) -- milliseconds

local HELD, WANTED, REVOKED = 'h', 'w', 'r'
local SHARED = 'holdfast1 shared '

local function parseTicket(text)
  local id, kind, permits, limit, ttl, patience, turns =
    match(text, '^([^ ]+) (.) (%d+) (%d+) (%d+) (%d+) (%d+) ')
  return {text = text, id = id, exclusive = kind == 'm', permits = permits + 0, limit = limit + 0,
    ttl = ttl + 0, patience = patience + 0, turns = turns + 0}
end

-- parseHolder returns nil for a value that is not a holder's record.
local function parseHolder(value)
  if value and match(value, '^holdfast1 %d') and #value > 67 then
    return {since = sub(value, 11, 23), state = sub(value, 25, 25), fence = sub(value, 27, 42),
      id = sub(value, 44, 67), ticket = sub(value, 44)}
  end
end

local function formatHolder(holder)
  return 'holdfast1 ' .. holder.since .. ' ' .. holder.state .. ' ' .. holder.fence .. ' '
    .. holder.ticket
end

-- A claim is "h <fence> <id>", and then the fence that it was granted if that was higher. A still
-- higher one under the same id is the late copy of an acquire, which must not revive a lapsed lease.
local function claimedID(claim)
  return sub(claim, 20, 43)
end

local function claimedFence(claim)
  return sub(claim, 3, 18)
end

local function answersTo(holder, claim)
  return holder and holder.id == claimedID(claim)
    and holder.fence <= (#claim > 43 and sub(claim, 44) or claimedFence(claim))
end

local function firstLine(lock, start)
  return call('ZRANGEBYLEX', lock.ledger, '[' .. start, '(' .. start .. '~', 'LIMIT', '0', '1')[1]
end

-- keepLedger makes the ledger outlast what was just written to it.
local function keepLedger(lock, millis)
  if call('PTTL', lock.ledger) < millis + 100 then
    call('PEXPIRE', lock.ledger, format('%d', millis + 500))
  end
end

-- Waiters: "w <id> <arrival> <alive until> <ticket>", ordered by "wa <arrival> <id>".

local function findWaiter(lock, id)
  local line = lock.queued ~= false and firstLine(lock, 'w ' .. id .. ' ')
  return line and {line = line, id = id, arrival = sub(line, 28, 43),
    aliveUntil = tonumber(sub(line, 45, 57)), ticket = sub(line, 59)}
end

local function firstWaiterID(lock)
  local line = firstLine(lock, 'wa ')
  return line and sub(line, 21)
end

-- putWaiter adds a waiter, or gives one that is there a new lease of life in the same place.
local function putWaiter(lock, ticket, old)
  local arrival = old and old.arrival or format('%016d', micros)
  if old then
    call('ZREM', lock.ledger, old.line)
  end
  call('ZADD', lock.ledger, '0', 'wa ' .. arrival .. ' ' .. ticket.id, '0',
    'w ' .. ticket.id .. ' ' .. arrival .. format(' %013d ', now + ticket.patience) .. ticket.text)
  keepLedger(lock, ticket.patience)
  lock.queued = true
end

-- Vouchers: "v <client> <alive until> <since>". By one of these a client with a crowd of waiters
-- keeps them all alive, so that only a few need check in. It revives none that had lapsed before it.

local function clientOf(id)
  return sub(id, 1, 14)
end

local function findVoucher(lock, id)
  local line = firstLine(lock, 'v ' .. clientOf(id))
  return line and {line = line, aliveUntil = tonumber(sub(line, 18, 30)), since = tonumber(sub(line, 32))}
end

local function putVoucher(lock, ticket)
  local old, aliveUntil, since = findVoucher(lock, ticket.id), now + ticket.patience, now
  if old then
    call('ZREM', lock.ledger, old.line)
    aliveUntil, since = math.max(aliveUntil, old.aliveUntil), old.aliveUntil > now and old.since or now
  end
  call('ZADD', lock.ledger, '0', 'v ' .. clientOf(ticket.id) .. format(' %013d %013d', aliveUntil, since))
end

-- lifeOf returns for how much longer a waiter counts as alive.
local function lifeOf(lock, waiter)
  local voucher = waiter.aliveUntil <= now and findVoucher(lock, waiter.id)
  return (voucher and voucher.since <= waiter.aliveUntil and voucher or waiter).aliveUntil - now
end

local function removeWaiter(lock, waiter)
  call('ZREM', lock.ledger, waiter.line, 'wa ' .. waiter.arrival .. ' ' .. waiter.id)
end

-- Shared holders: "h <id> <expiry> <record>", ordered by "he <expiry> <id>" and, if they set a
-- limit, by "hl <limit> <id>".

local function findSharer(lock, id)
  local line = firstLine(lock, 'h ' .. id .. ' ')
  local holder = line and parseHolder(sub(line, 42))
  if holder then
    holder.line, holder.expiry = line, tonumber(sub(line, 28, 40))
  end
  return holder
end

local function expiryLine(line)
  return 'he ' .. sub(line, 28, 41) .. sub(line, 3, 26)
end

local function limitLine(limit, id)
  return format('hl %010d ', limit) .. id
end

-- putSharer adds a holder or rewrites one. It adds before it removes, as an empty ledger is gone.
local function putSharer(lock, holder, expiry)
  local oldLine, oldExpiry = holder.line, holder.expiry
  holder.expiry = expiry
  holder.line = 'h ' .. holder.id .. format(' %013d ', expiry) .. formatHolder(holder)
  call('ZADD', lock.ledger, '0', holder.line, '0', expiryLine(holder.line))
  if oldLine and oldLine ~= holder.line then
    call('ZREM', lock.ledger, oldLine, oldExpiry ~= expiry and expiryLine(oldLine) or '')
  end
  lock.changed = true
end

-- read returns a string, or enough of a long one to tell it from a lock and from other strings.
local function read(key)
  local value = call('GETRANGE', key, '0', '2047')
  return (value ~= '' or call('EXISTS', key) == 1) and value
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
    local used = match(value, '^' .. SHARED .. '(%d+)$')
    lock.used, lock.wasShared, lock.foreign = tonumber(used or 0), used, not used
  end
  if (not value or lock.foreign) and firstLine(lock, 'h') then -- their string is gone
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
  local last = lock.used > 0 and call('ZREVRANGEBYLEX', lock.ledger, '(he ~', '[he ', 'LIMIT', '0', '1')[1]
  if lock.owner and lock.lifetime then
    call('SET', lock.key, formatHolder(lock.owner), 'PX', format('%d', lock.lifetime))
  elseif lock.owner then
    call('SET', lock.key, formatHolder(lock.owner), 'KEEPTTL')
  elseif last then
    local lifetime = math.max(1, tonumber(sub(last, 4, 16)) - now)
    keepLedger(lock, lifetime)
    call('SET', lock.key, format('%s%d', SHARED, lock.used), 'PX', format('%d', lifetime))
  elseif lock.queued == false then
    call('DEL', lock.key, lock.ledger) -- with any vouchers
  else
    call('DEL', lock.key)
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
