-- Operations on any number of locks that have one owner. Extend and drop name no key that may be
-- absent, so a holder can use them while Cluster moves its slot.

if verbs.take or verbs.extend or verbs.vacant or verbs.drop then
  local function readAll(keys)
    local values = call('MGET', unpack(keys))
    if pins then
      for i = 1, #keys do
        values[i] = values[i] or pins.restore(keys[i])
      end
    end
    return values
  end

  -- take(locks..., ledgers...; ticket, ttl) takes all or none, and never queues.
  local expiries = {} -- by TTL
  function operations.take(keys, ticket, ttl)
    local n, mine, missing, highest = #keys / 2, {}, #keys / 2, 0
    local pinned = pins and pins.among(keys, 1, n)
    local inUse = call('EXISTS', unpack(keys)) > 0
    for i = 1, (inUse or pins) and n or 0 do
      if pins and pinned[i] or inUse and call('EXISTS', keys[i], keys[n + i]) > 0 then
        local lock = open(keys[i], keys[n + i])
        settle(lock)
        save(lock)
        mine[i] = findHolder(lock, sub(ticket, $ticket.id))
        if mine[i] then
          prolong(lock, mine[i], ttl + 0)
          missing, highest = missing - 1, math.max(highest, mine[i].fence)
        elseif lock.unsettled then
          return {'unsettled'}
        elseif lock.queued or not fits(lock, {exclusive = true}) then
          return obstacle(lock, 'busy', i - 1)
        end
      end
    end
    if missing == 0 then
      return highest
    elseif not mayGrant then
      return {'grace'}
    elseif not heading then
      fence = newFences(1)
      heading = format($heading, sub(manifest, $manifest.since), fence)
    end
    local record, expiry, writes, last = heading .. ticket, expiries[ttl], {}, 0
    for i = 1, n do
      if not mine[i] then
        writes[last + 1], writes[last + 2], last = keys[i], record, last + 2
      end
    end
    if not expiry then -- Redis sets an expiry faster than a TTL.
      expiry = format('%d', now + ttl)
      call('PEXPIREAT', writes[1], expiry) -- so that an ACL refuses it before any key lacks a TTL
      expiries[ttl] = expiry
    end
    call('MSET', unpack(writes))
    for i = 1, last, 2 do
      call('PEXPIREAT', writes[i], expiry)
      if pins then
        pins.put(writes[i], record, ttl)
      end
    end
    return math.max(highest, fence)
  end

  -- extend(locks...; credential, ttl) prolongs all or none, and records the credential's fence on each.
  -- The counter is raised to it if the batch has the counter. A TTL of 0 only checks.
  function operations.extend(keys, credential, ttl)
    local values, claimed, outdated = readAll(keys), sub(credential, $credential.fence), {}
    for i = 1, #keys do
      if not values[i] or sub(values[i], $holder.state<, $holder.id>) ~= credential then
        local holder = parseHolder(values[i])
        if not matches(holder, credential) then
          return lost(keys[i])
        elseif holder.state == $revoked then
          return {'revoked'}
        elseif holder.fence ~= claimed then
          holder.fence = claimed
          values[i], outdated[#outdated + 1] = formatHolder(holder), i
        end
      end
    end
    if ttl == '0' then
      return
    end
    for i = 1, #keys do
      local left = call('PTTL', keys[i])
      left = left > ttl + 0 and format('%d', left) or ttl
      call('PEXPIRE', keys[i], left)
      if pins then
        pins.put(keys[i], values[i], left)
      end
    end
    for _, i in ipairs(outdated) do
      call('SET', keys[i], values[i], 'KEEPTTL')
    end
    if outdated[1] and counter and (call('HGET', counter, 'fence') or 0) + 0 < claimed + 0 then
      call('HSET', counter, 'fence', format('%d', claimed))
    end
    if outdated[1] then -- Fences that the batch has taken already may be lower.
      heading, spareFences = nil, 0
    end
  end

  -- vacant(locks...) lists those that have no string.
  function operations.vacant(keys)
    local answer = {'done'}
    for i, value in ipairs(readAll(keys)) do
      answer[#answer + 1] = not value and i - 1 or nil
    end
    return answer
  end

  -- drop(locks...; credential) deletes those that the credential owns, and lists the ones with waiters.
  function operations.drop(keys, credential)
    local values, mine, answer, undisturbed = readAll(keys), {}, {'done'}, nil
    for i = 1, #keys do
      if values[i] and (values[i] == undisturbed or sub(values[i], $holder.state<, $holder.id>) == credential) then
        mine[#mine + 1], undisturbed = keys[i], values[i]
      else
        local holder = parseHolder(values[i])
        if matches(holder, credential) then
          mine[#mine + 1] = keys[i]
          answer[1] = holder.state == $revoked and 'revoked' or answer[1]
          answer[#answer + 1] = holder.state ~= $held and i - 1 or nil
        elseif #keys == 1 and values[i] and sub(values[i], 1, #($shared)) == $shared then
          return {'shared', isReplay() and 1 or 0}
        elseif answer[1] == 'done' and not isReplay() then
          answer[1] = lost(keys[i])[1]
        end
      end
    end
    if mine[1] then
      call('DEL', unpack(mine))
      released, heading = true, nil
      for i = 1, pins and #mine or 0 do
        pins.drop(mine[i])
      end
    end
    return (answer[2] or answer[1] ~= 'done') and answer or nil
  end
end
