-- Operations on the holders of one lock, whatever their kind.

if verbs.renew or verbs.downgrade or verbs.inspect or verbs.ring or verbs.revoke then
  -- renew(lock, ledger; credential, ttl) prolongs a shared grant. A TTL of 0 only checks it.
  function operations.renew(keys, credential, ttl)
    local lock = open(keys[1], keys[2])
    local holder = findHolder(lock, sub(credential, $credential.id))
    if not matches(holder, credential) then
      return lost(lock.key)
    elseif holder.state == $revoked then
      return {'revoked'}
    elseif ttl ~= '0' then
      prolong(lock, holder, ttl + 0)
      settle(lock)
      save(lock)
    end
  end

  -- downgrade(lock, ledger; credential, ticket) replaces the owner by a reader, ahead of the queue.
  function operations.downgrade(keys, credential, text)
    local lock, ticket = open(keys[1], keys[2]), parseTicket(text)
    local reader, owner = findHolder(lock, ticket.id), lock.owner
    if reader then
      prolong(lock, reader, ticket.ttl)
    elseif not matches(owner, credential) then
      return lost(lock.key)
    elseif owner.state == $revoked then
      return {'revoked'}
    elseif not mayGrant then
      return {'grace'}
    else
      -- The reader keeps the owner's host and label, of which a client that has resumed it knows nothing.
      local termsAndWho = '^([^ ]+ . %d+ %d+ %d+ %d+ %d+ )(.*)$'
      ticket.text = match(text, termsAndWho) .. select(2, match(owner.ticket, termsAndWho))
      dismiss(lock, owner)
      reader = admit(lock, ticket, ticket.ttl)
    end
    settle(lock)
    save(lock)
    return reader.fence + 0
  end

  -- inspect(lock, ledger; after, before) returns the string and a page of the ledger's lines. A
  -- foreign value may be a secret, so only its digest leaves the server.
  function operations.inspect(keys, after, before)
    local value, size = read(keys[1]) or '', math.max(1, steps * 16)
    local left = call('PTTL', keys[1])
    if not match(value, '^' .. $shared .. '%d+$') then
      if left ~= -2 and not parseHolder(value) then
        value = 'foreign ' .. redis.sha1hex(value)
      end
      if after < 'v' then -- Without a shared string, only the waiters count.
        after, before = 'v ', 'w!'
      end
    end
    local lines = call('ZRANGEBYLEX', keys[2], '(' .. after, '(' .. before, 'LIMIT', 0, size)
    steps = steps - math.floor(#lines / 16)
    return {'done', #lines == size and 1 or 0, left, value, unpack(lines)}
  end

  -- ring(bell) changes a key, for those who track it, and leaves nothing.
  function operations.ring(keys)
    call('DEL', keys[1]) -- After any removal, a server that is out of memory allows a write.
    call('SET', keys[1], '')
    call('DEL', keys[1])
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
      heading = nil -- This holder may have the batch's fence, and the next needs a higher one.
    else
      holder.state, lock.changed = $revoked, true
      prolong(lock, holder, 1)
    end
    settle(lock)
    save(lock)
  end
end
