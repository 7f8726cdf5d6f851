-- Lists the full operations: what the short path left, and then the others. Redis defines each function
-- anew on each call, so the operations that follow are defined only if the plan has their verbs.

local plan, verbs, operations = leftOver or {}, {}, {}
do
  local position, nextKey = holders + takes, 2 + heldLocks + 2 * takenLocks + (releaseLedgers and releases or 0)
  for arg = runs + 2, #ARGV, 4 do
    local lastKey = nextKey + ARGV[arg + 1] - 1
    position = position + 1
    plan[#plan + 1] = {position, ARGV[arg], {unpack(KEYS, nextKey, lastKey)}, ARGV[arg + 2], ARGV[arg + 3]}
    nextKey = lastKey + 1
  end
end
for i = 1, #plan do
  verbs[plan[i][2]] = true
end
