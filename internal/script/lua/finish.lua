-- By its receipt, the second run of a batch can tell its own releases from lost locks. A receipt's
-- ending is its field, so they never pile up.
if released and counter then
  local receipt = sub(manifest, $manifest.receipt)
  try('HSET', counter, sub(receipt, -2), receipt)
end
if pins then
  pins.flush()
end
return reply or fence
