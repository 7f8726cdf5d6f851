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
  local values, mine, done = heldLocks > 1 and not spread and call('MGET', unpack(keys, 2, 1 + heldLocks)), nil, 0
  for i = 1, holders do
    local renews, width, key, value = i > releases, 1, keys[base + done + 1], nil
    if values then
      value = values[done + 1]
    else
      value = try('GET', key)
    end
    if renews then
      run = sub(manifest, at, at) == '+' and run + 1 or run
    elseif heldLocks > holders then
      width = string.byte(manifest, at)
    end
    local credential = sub(manifest, at + 1, at + $credential.id>)
    at = at + 1 + $credential.id>

    local held = type(value) == 'string' and sub(value, $holder.state<, $holder.id>) == credential
    for j = done + 2, done + width do
      held = held and values and values[j] == value
    end
    if held and renews then
      held = try('PEXPIRE', key, ARGV[run], 'GT') == 1 -- Redis 6.2 has no GT, so it renews the long way.
      if held and pins then
        pins.put(key, value, ARGV[run])
      end
    elseif held then
      released = true
      for j = base + done + 1, base + done + width do
        if values then
          mine = mine or {}
          mine[#mine + 1] = keys[j]
        else
          call('DEL', key)
        end
        if pins then
          pins.drop(keys[j])
        end
      end
    end
    if not held then
      local ledger = releaseLedgers and not renews and width == 1 and keys[base + heldLocks + 2 * takenLocks + i]
      local operands = ledger and {key, ledger} or {unpack(keys, base + done + 1, base + done + width)}
      leftOver = leftOver or {}
      leftOver[#leftOver + 1] = {i, renews and 'extend' or ledger and 'release' or 'drop', operands, credential, ARGV[run]}
    end
    done = done + width
  end
  if mine then
    call('DEL', unpack(mine))
  end
end
