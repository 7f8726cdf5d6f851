-- The short path, for locks that nobody else wants: about one command for a renewal, or for an
-- acquire and its release. What it is unsure of it leaves, unchanged, to the full operations.

local releases, renewals, acquires = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local claims = releases + renewals
local tickets = 7 + claims + renewals -- where they begin in ARGV
local nextKey, nextArg = 1 + claims + 2 * acquires, tickets + 2 * acquires
local leftOver = {} -- positions of the operations that need the full path

if claims > 0 then
  local values, mine, count, try, ttl, expiry = call('MGET', unpack(KEYS, 1, claims)), {}, 0, redis.pcall
  for i = 1, claims do
    if not values[i] or sub(values[i], 25, 67) ~= ARGV[6 + i] then
      leftOver[#leftOver + 1] = i
    elseif i <= releases then
      count = count + 1
      mine[count] = KEYS[i]
    else
      if ttl ~= ARGV[6 + renewals + i] then
        ttl = ARGV[6 + renewals + i]
        expiry = expiryOf(ttl)
      end
      if try('PEXPIREAT', KEYS[i], expiry, 'GT') ~= 1 then
        leftOver[#leftOver + 1] = i -- Redis 6.2 has no GT, so its renewals all end up here.
      end
    end
  end
  if count > 0 then
    call('DEL', unpack(mine))
    released = true
  end
end

if acquires > 0 then
  -- A ledger means waiters, whom nobody may overtake.
  local ledgers = call('EXISTS', unpack(KEYS, claims + acquires + 1, nextKey - 1))
  if ledgers < acquires and mayGrant() and pcall(stampFree) then
    reply[2] = stampedFence
  end
  local arg = tickets
  for i = claims + 1, claims + acquires do
    if not (stamp and (ledgers == 0 or call('EXISTS', KEYS[i + acquires]) == 0)
        and call('SET', KEYS[i], stamp .. ARGV[arg], 'NX', 'PX', ARGV[arg + 1])) then
      leftOver[#leftOver + 1] = i
    end
    arg = arg + 2
  end
end

if not leftOver[1] and not ARGV[nextArg] then
  return finish()
end
