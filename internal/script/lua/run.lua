-- Runs the full operations. One that fails does so alone.

local function report(position, answer)
  if answer then
    local size = #reply
    reply[size + 1], reply[size + 2] = position - 1, answer
  end
end

local function perform(position, verb, operands, first, second)
  local ok, answer = pcall(operations[verb], operands, first, second)
  report(position, not ok and {'error', type(answer) == 'table' and answer.err or tostring(answer)} or answer)
end

local performBundle
if verbs.bundle then
  $include.bundle
end

-- The plan gives a bundle one position, but each member has its own. That only shifts other bundles, as they come last.
local last = 0
for i = 1, #plan do
  local position, verb, operands, first, second = unpack(plan[i], 1, 5)
  if verb == 'bundle' then
    last = performBundle(math.max(position, last + 1), operands, first, second)
  else
    perform(position, verb, operands, first, second)
  end
end

for _, lock in pairs(stillShared) do
  -- Skip a lock with no holders left: its ledger is gone, and a migrating node refuses the write.
  if lock.used > 0 then
    write(lock)
  end
end
