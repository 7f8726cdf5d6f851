-- The program. A batch ends as soon as it is done, so that it does not pay for defining functions that
-- it has no need of. program.go replaces each name that begins with a dollar sign: by another file, by
-- a constant, or by the position of a field. docs/format.md describes what is stored.

$include.batch
$pins
$include.short
$include.take
if onlyShort and not leftOver then
  $include.finish
end

local function isReplay()
  return counter and call('HGET', counter, sub(manifest, $manifest.receipt> - 1, $manifest.receipt>)) == sub(manifest, $manifest.receipt)
end

if spread or check == $leftover and call('HGET', counter, 'term') ~= sub(manifest, stampAt) then
  -- What is left is sent again under another receipt, so the client must be told if this batch has run before.
  local answer = {spread and 'undeclared' or 'stale', isReplay() and 1 or 0}
  reply = reply or {0, 0}
  for _, operation in ipairs(leftOver) do
    reply[#reply + 1] = operation[1] - 1
    reply[#reply + 1] = answer
  end
else
  $include.clock
  $include.reserve
  $include.plan
  $include.ledger
  $include.busy
  if plan[1] then
    $include.records
    $include.sharers
    $include.queue
    $include.owned
    $include.holders
    $include.results
    $include.run
  end
end
$include.finish
