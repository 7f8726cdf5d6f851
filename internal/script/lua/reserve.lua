-- reserve returns the first of n new fences. A counter that is absent, or behind what the client
-- knows, takes the clock as its floor, so fences go on rising after it has been lost.
local function reserve(key, n)
  local last, floor = try('HINCRBY', key, 'fence', string.format('%d', n)), sub(manifest, $manifest.floor) + 0
  if type(last) ~= 'number' or last - n < floor then -- An ACL may forbid HINCRBY.
    last = math.max(call('HGET', key, 'fence') or 0, clock(), floor) + n
    call('HSET', key, 'fence', string.format('%d', last))
  end
  return last - n + 1
end
