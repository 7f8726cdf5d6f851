-- Operations on what outlasts a lease: the record of a run, its value, and a latch.

if verbs.lastRun or verbs.describeRun or verbs.recordRun or verbs.recall or verbs.forget or verbs.arrive or verbs.pin then
  local function keep(key, value, lifetime, pin)
    lifetime = format('%d', lifetime)
    call('PEXPIRE', key, lifetime) -- After this, a server that is out of memory allows a write.
    call('SET', key, value, 'PX', lifetime)
    if pins then
      pins[pin or 'put'](key, value, lifetime)
    end
  end

  local function began(key)
    return match(read(key) or '', '^once1 (%d+)$') or 0
  end

  -- lastRun(run) returns when the last successful run began, in milliseconds, or 0.
  function operations.lastRun(keys)
    return {'done', began(keys[1]) + 0}
  end

  -- describeRun(run, details) returns that, for how much longer it counts, and its details.
  function operations.describeRun(keys)
    return {'done', began(keys[1]) + 0, call('PTTL', keys[1]), read(keys[2]) or ''}
  end

  -- recordRun(run, details[, lock, value]; "<began> <period> <credential> <who>", value) remembers a
  -- successful run until its period is over. Only the holder may store a value, whose period starts now.
  function operations.recordRun(keys, text, value)
    local start, period, credential, who = match(text, '^(%d+) (%d+) (h %d+ [^ ]+) (.*)$')
    local left = (keys[4] and now or start) + period - now
    if keys[4] then
      local holder = parseHolder(read(keys[3]))
      if not matches(holder, credential) or holder.state == $revoked then
        return lost(keys[3])
      end
      keep(keys[4], value, left, 'putLarge')
    end
    local latest = began(keys[1]) + 0
    if left > 0 then
      left = math.max(left, call('PTTL', keys[1]))
      keep(keys[1], format('once1 %d', math.max(start, latest)), left)
    end
    if left > 0 and start + 0 >= latest then
      keep(keys[2], format('run1 %d %d ', start, now) .. who, left)
    end
  end

  -- recall(value) returns a stored value, if there is one.
  function operations.recall(keys)
    local value = call('GET', keys[1]) or pins and pins.restore(keys[1])
    return {'done', value and 1 or 0, value or ''}
  end

  -- forget(run, details, value; began) removes them. It names its run, so that a late copy cannot hit
  -- the next one.
  function operations.forget(keys, start)
    if began(keys[1]) + 0 > start + 0 then
      return
    end
    call('DEL', unpack(keys))
    for i = 1, pins and #keys or 0 do
      pins.dropLarge(keys[i])
    end
  end

  -- pin(key, counters...; put or putLarge, beginning) pins a sorted set, or a string with that
  -- beginning, that was stored before there were pins. It does nothing if one of the counters exists.
  function operations.pin(keys, put, beginning)
    local key, left = keys[1], call('PTTL', keys[1])
    if not pins or left <= 0 or pins.left(key) > 0 or keys[2] and call('EXISTS', unpack(keys, 2)) > 0 then
      return
    end
    local value = try('GET', key)
    call('HDEL', counter, '') -- After any removal, a server that is out of memory allows a write.
    if type(value) == 'string' and sub(value, 1, #beginning) == beginning then
      pins[put](key, value, left)
    elseif beginning == '' then
      call('PERSIST', key)
      pins.put(key, '', left)
    end
  end

  -- arrive(latch; who, keep) adds a party, unless keep is 0, and counts the parties.
  function operations.arrive(keys, who, lifetime)
    if pins and pins.left(keys[1]) <= 0 and call('PTTL', keys[1]) == -1 then -- It lapsed, and was not swept.
      call('DEL', keys[1])
    end
    if lifetime ~= '0' then
      call('ZADD', keys[1], '0', who)
      if pins then
        call('PERSIST', keys[1])
        pins.put(keys[1], '', lifetime)
      else
        call('PEXPIRE', keys[1], lifetime)
      end
    end
    return {'done', call('ZCARD', keys[1])}
  end
end
