-- Runs the full operations. One that fails does so alone.

for i = 1, #plan do
  local position, verb, operands, first, second = unpack(plan[i], 1, 5)
  local lock, ok, answer = stillShared[operands[1]], true, false
  if lock and lock.reaped and lock.queued == false and sharers().shortcuts[verb] then
    ok, answer = pcall(sharers().shortcuts[verb], lock, first)
  end
  if answer == false then
    ok, answer = pcall(operations[verb], operands, first, second)
  end
  if not ok then
    answer = {'error', type(answer) == 'table' and answer.err or tostring(answer)}
  end
  if answer then
    local size = #reply
    reply[size + 1], reply[size + 2] = position - 1, answer
  end
end

for _, lock in pairs(stillShared) do
  -- Skip a lock with no holders left: its ledger is gone, and a migrating node refuses the write.
  if lock.used > 0 then
    write(lock)
  end
end
