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

-- performBundle(lock, ledger; IDs, spec) or (lock, ledger; credentials, '') performs acquires or releases one
-- by one, until they have shown that the rest can go together. It returns the position of the last.
local function performBundle(position, operands, text, spec)
  local verb, size = spec == '' and 'release' or 'acquire', spec == '' and $credential.id> or $ticket.id>
  local members = {}
  for at = 1, #text, size do
    local lock = stillShared[operands[1]]
    if lock and lock.reaped and lock.queued == false and (spec == '' or mayGrant and lock.limited == false) then
      members[#members + 1] = sub(text, at, at + size - 1)
    else
      perform(position, verb, operands, sub(text, at, at + size - 1) .. spec)
      position = position + 1
    end
  end
  local ok, answers = false, nil
  if members[1] then
    ok, answers = pcall(sharers()[verb .. 'All'], stillShared[operands[1]], members, spec)
  end
  for i = 1, #members do
    if not ok or answers[i] == false then
      perform(position + i - 1, verb, operands, members[i] .. spec)
    else
      report(position + i - 1, answers[i])
    end
  end
  return position + #members - 1
end

local last = 0 -- Bundles come after all else, and have a position for each member.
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
