-- Reads the record of the term and, if asked to, first replaces it.
--
-- KEYS  the counter
-- ARGV  none, or the record that is expected, the new record, its stamp, and the mark of format 1
--
-- The reply is the server's time, the record, its stamp, and an address that differs between processes.

local record = call('HGET', counter, 'term-record') or ''
if ARGV[1] == record then
  try('ZREM', counter, '') -- After any removal, a server that is out of memory allows a write.
  call('HSET', counter, 'term-record', ARGV[2], 'term', ARGV[3])
  if ARGV[4] ~= '' then
    call('HSET', counter, 'replicated', ARGV[4])
  end
  record = ARGV[2]
end
return {clock(), record, call('HGET', counter, 'term') or '', tostring(call)}
