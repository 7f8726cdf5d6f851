-- One call runs a batch of operations. The files of this folder, joined in order, are the
-- program; docs/format.md describes what it stores.
--
-- KEYS  the keys of the short releases, renewals and acquires, and the acquires' ledgers; those
--       of each other operation; last, unless the batch can do without, the fence counter
-- ARGV  1 the run id of the server that the client has vetted: '' to grant nothing, '*' for any
--       2 the server time, in microseconds, until which no other server can be answering
--       3 a receipt that identifies the batch, or ''
--       4 to 6 the numbers of short releases, renewals and acquires
--       then a claim per short release or renewal, a TTL per renewal, a ticket and a TTL per
--       acquire, and a verb, a key count and two arguments per other operation
--
-- The reply is the server time, the fence of the short acquires, and then a position and an
-- answer for each operation that has more to say than "done". A grant's answer is its fence.

local KEYS, ARGV, call, sub, format = KEYS, ARGV, redis.call, string.sub, string.format
local counterKey, receipt = KEYS[#KEYS], ARGV[3]
local reply = {0, 0}

-- Nothing reads the clock or the counter until it must: a short release needs neither.
local micros, counter, vetted, stamp, stampedFence

local function clock()
  if not micros then
    local time = call('TIME')
    micros = time[1] * 1000000 + time[2]
    reply[1] = micros
  end
  return micros
end

-- expiryOf returns the time at which a TTL runs out. Redis sets that faster than it does a TTL.
local function expiryOf(ttl)
  return format('%d', math.floor(clock() / 1000) + ttl)
end

local function lastFence()
  counter = counter or tonumber(call('HGET', counterKey, 'fence') or 0)
  return counter
end

-- reserve returns the first of n new fences, and the last as text. The clock is their floor, so
-- they go on rising after the counter is lost.
local function reserve(n)
  local first = math.max(lastFence() + 1, clock())
  local last = format('%016d', first + n - 1)
  call('HSET', counterKey, 'fence', last)
  counter, stamp = first + n - 1, nil
  return first, last
end

-- stampFree returns the beginning of an owner's record, and its fence. One serves all the free
-- locks of a batch, since their names differ.
local function stampFree()
  if not stamp then
    local fence, text = reserve(1)
    local since = fence == micros and text or format('%016d', micros)
    stamp, stampedFence = 'holdfast1 ' .. sub(since, 1, 13) .. ' h ' .. text .. ' ', fence
  end
  return stamp, stampedFence
end

-- mayGrant tells whether this is still the server that the client vetted. INFO is slow, and a
-- grant within the last 2 ms proves as much: no server restarts that fast.
local function mayGrant()
  if vetted == nil then
    local runID = ARGV[1]
    vetted = runID ~= '' and (runID == '*' or math.abs(clock() - lastFence()) < 2000
      or clock() < tonumber(ARGV[2]) or string.find(call('INFO', 'server'), runID, 1, true) ~= nil)
  end
  return vetted
end

-- finish files the receipt of a batch that released something. By it a second run of the batch
-- can tell its own work from a lost lock. A receipt's ending is its field, so they never pile up.
local released = false
local function finish()
  if released and receipt ~= '' then
    redis.pcall('HSET', counterKey, sub(receipt, -2), receipt)
  end
  return reply
end
