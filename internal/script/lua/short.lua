-- The short path, for locks that nobody else wants. It defines no function and builds almost no table,
-- since Redis would do so anew on each call. What it is unsure of it leaves, unchanged, to the full
-- operations. This part releases and renews.

local keys, base = KEYS, 1
if spread then
  keys, base = ARGV, runs + 1
end
local at, run = $manifest.entries<, 1 -- positions in the manifest and in ARGV
local leftOver -- for each operation: its position, verb, keys and two arguments
local released, reply, fence = false, nil, 0

if holders > 0 then
  local values, mine = heldLocks > 1 and not spread and call('MGET', unpack(keys, 2, 1 + heldLocks)), nil
  local first = 1 -- the position of an operation's first lock among all
  for i = 1, holders do
    local renews, last, key, value = i > releases, first, keys[base + first], nil
    if values then
      value = values[first]
    else
      value = try('GET', key)
    end
    if renews then
      run = sub(manifest, at, at) == '+' and run + 1 or run
    elseif heldLocks > holders then -- Some release has several locks.
      last = first + string.byte(manifest, at) - 1
    end
    local credential = sub(manifest, at + 1, at + $credential.id>)
    at = at + 1 + $credential.id>

    local held = type(value) == 'string' and sub(value, $holder.state<, $holder.id>) == credential
    for j = first + 1, last do
      held = held and values[j] == value
    end
    if held and renews then
      held = try('PEXPIRE', key, ARGV[run], 'GT') == 1 -- Redis 6.2 has no GT, so it renews the long way.
      if held and pins then
        pins.put(key, value, ARGV[run])
      end
    elseif held then
      released = true
      for j = base + first, base + last do
        if values then
          mine = mine or {}
          mine[#mine + 1] = keys[j]
        else
          call('DEL', keys[j])
        end
        if pins then
          pins.drop(keys[j])
        end
      end
    end
    if not held then
      local ledger = releaseLedgers and not renews and last == first and keys[base + heldLocks + 2 * takenLocks + i]
      local operands = ledger and {key, ledger} or {unpack(keys, base + first, base + last)}
      leftOver = leftOver or {}
      leftOver[#leftOver + 1] = {i, renews and 'extend' or ledger and 'release' or 'drop', operands, credential, ARGV[run]}
    end
    first = last + 1
  end
  if mine then
    call('DEL', unpack(mine))
  end
end
