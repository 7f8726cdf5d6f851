-- Runs what the short path left, and then the other operations. One that fails does so alone.

local function run(position, verb, keys, first, second)
  while not operations[verb] do
    table.remove(definitions, 1)()
  end
  local ok, answer = pcall(operations[verb], keys, first, second)
  if not ok then
    answer = {'error', type(answer) == 'table' and answer.err or tostring(answer)}
  end
  if answer then
    local size = #reply
    reply[size + 1], reply[size + 2] = position - 1, answer
  end
end

local nextKey = 2 + holders + 2 * takes
for _, i in ipairs(leftOver or {}) do
  if i <= releases and releaseLedgers then
    run(i, 'release', {KEYS[1 + i], KEYS[nextKey + i - 1]}, ARGV[5 + i])
  elseif i <= releases then
    run(i, 'drop', {KEYS[1 + i]}, ARGV[5 + i])
  elseif i <= holders then
    run(i, 'extend', {KEYS[1 + i]}, ARGV[5 + i], ARGV[5 + renewals + i])
  else
    run(i, 'acquire', {KEYS[1 + i], KEYS[1 + i + takes]}, ARGV[firstTicket + 2 * (i - holders - 1)])
  end
end

local position = holders + takes
nextKey = nextKey + (releaseLedgers and releases or 0)
for arg = nextArg, #ARGV, 4 do
  local lastKey = nextKey + ARGV[arg + 1] - 1
  position = position + 1
  run(position, ARGV[arg], {unpack(KEYS, nextKey, lastKey)}, ARGV[arg + 2], ARGV[arg + 3])
  nextKey = lastKey + 1
end

for _, lock in pairs(stillShared) do
  -- Skip a lock with no holders left: its ledger is gone, and a migrating node refuses the write.
  if lock.used > 0 then
    write(lock)
  end
end
