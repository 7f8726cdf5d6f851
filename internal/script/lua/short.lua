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
  local values, mine = holders > 1 and not spread and call('MGET', unpack(keys, 2, 1 + holders)), nil
  for i = 1, holders do
    local key, value, renews = keys[base + i], nil, i > releases
    if values then
      value = values[i]
    else
      value = try('GET', key)
    end
    if renews then
      run = sub(manifest, at, at) == '+' and run + 1 or run
      at = at + 1
    end
    local credential = sub(manifest, at, at + $credential.id> - 1)
    at = at + $credential.id>

    local done = type(value) == 'string' and sub(value, $holder.state<, $holder.id>) == credential
    if done and renews then
      done = try('PEXPIRE', key, ARGV[run], 'GT') == 1 -- Redis 6.2 has no GT, so it renews the long way.
      if done and pins then
        pins.put(key, value, ARGV[run])
      end
    elseif done then
      released = true
      if values then
        mine = mine or {}
        mine[#mine + 1] = key
      else
        call('DEL', key)
      end
      if pins then
        pins.drop(key)
      end
    end
    if not done then
      local ledger = releaseLedgers and not renews and keys[base + holders + 2 * takes + i] or nil
      leftOver = leftOver or {}
      leftOver[#leftOver + 1] = {i, renews and 'extend' or ledger and 'release' or 'drop', {key, ledger}, credential, ARGV[run]}
    end
  end
  if mine then
    call('DEL', unpack(mine))
  end
end
