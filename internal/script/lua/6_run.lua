-- Runs what the short path left, and then the other operations. One that fails does so alone.

local keysNeeded = nextKey - 1
for arg = nextArg, #ARGV, 4 do
  keysNeeded = keysNeeded + ARGV[arg + 1]
end
local hasCounter = #KEYS > keysNeeded

local function run(position, verb, keys, first, second)
  local ok, answer = pcall(operations[verb], keys, first, second, hasCounter)
  if not ok then
    answer = {'error', type(answer) == 'table' and answer.err or tostring(answer)}
  end
  if answer then
    local size = #reply
    reply[size + 1], reply[size + 2] = position - 1, answer
  end
end

for _, i in ipairs(leftOver) do
  if i <= releases then
    run(i, 'drop', {KEYS[i]}, ARGV[6 + i])
  elseif i <= claims then
    run(i, 'extend', {KEYS[i]}, ARGV[6 + i], ARGV[6 + renewals + i])
  else
    run(i, 'acquire', {KEYS[i], KEYS[i + acquires]}, ARGV[tickets + 2 * (i - claims - 1)])
  end
end

local position = claims + acquires
for arg = nextArg, #ARGV, 4 do
  local lastKey = nextKey + ARGV[arg + 1] - 1
  position = position + 1
  run(position, ARGV[arg], {unpack(KEYS, nextKey, lastKey)}, ARGV[arg + 2], ARGV[arg + 3])
  nextKey = lastKey + 1
end

for _, lock in pairs(stillShared) do
  if lock.used > 0 then -- or else an operation failed on its emptied ledger, and so would this
    write(lock)
  end
end
return finish()
