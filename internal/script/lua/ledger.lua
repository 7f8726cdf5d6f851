-- A lock's ledger, and the waiters in it. The ledger is a sorted set of lines with equal scores, so a
-- line is found by its beginning.

local match, format = string.match, string.format
local now = math.floor(clock() / 1000) -- milliseconds
reply = {fence, micros}

local function parseTicket(text)
  local id, kind, permits, limit, ttl, patience, turns =
    match(text, '^([^ ]+) (.) (%d+) (%d+) (%d+) (%d+) (%d+) ')
  return {text = text, id = id, exclusive = kind == 'm', permits = permits + 0, limit = limit + 0,
    ttl = ttl + 0, patience = patience + 0, turns = turns + 0}
end

local function firstLine(lock, start)
  return call('ZRANGEBYLEX', lock.ledger, '[' .. start, '(' .. start .. '~', 'LIMIT', '0', '1')[1]
end

-- keepSet makes a sorted set outlast what was just written to it.
local function keepSet(key, millis)
  if pins then
    if pins.left(key) < millis + 100 then
      pins.put(key, '', math.max(millis + 500, call('PTTL', key))) -- It has a TTL if it is older than the pins.
      call('PERSIST', key)
    end
  elseif call('PTTL', key) < millis + 100 then
    call('PEXPIRE', key, format('%d', millis + 500))
  end
end

-- Waiters are "w <id> <arrival> <alive until> <ticket>", and are ordered by "wa <arrival> <id>".

local function findWaiter(lock, id)
  local line = lock.queued ~= false and firstLine(lock, 'w ' .. id .. ' ')
  return line and {line = line, id = id, arrival = sub(line, $waiter.arrival),
    aliveUntil = sub(line, $waiter.alive) + 0, ticket = sub(line, $waiter.ticket<)}
end

-- firstInQueue returns the ID of the waiter who came first.
local function firstInQueue(lock)
  local line = firstLine(lock, 'wa ')
  return line and sub(line, $arrival.id)
end

-- putWaiter adds a waiter, or lets one that is there keep its place for longer.
local function putWaiter(lock, ticket, old)
  local arrival = old and old.arrival or format('%016d', micros)
  if old then
    call('ZREM', lock.ledger, old.line)
  end
  call('ZADD', lock.ledger, '0', 'wa ' .. arrival .. ' ' .. ticket.id, '0',
    'w ' .. ticket.id .. ' ' .. arrival .. format(' %013d ', now + ticket.patience) .. ticket.text)
  keepSet(lock.ledger, ticket.patience)
  lock.queued = true
end

local function removeWaiter(lock, waiter)
  call('ZREM', lock.ledger, waiter.line, 'wa ' .. waiter.arrival .. ' ' .. waiter.id)
end

-- announce tells a waiter of its grant. An ACL may forbid the channel, and then it finds out by asking.
local function announce(id, granted, life)
  try('PUBLISH', 'holdfast:' .. sub(id, $id.client), id .. format(' %016d %d %d', granted, micros, life))
end
