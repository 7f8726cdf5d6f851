-- One call runs a batch of operations. program.go joins this file and others into the program, and
-- replaces each name that begins with a dollar sign by the position of that field. docs/format.md
-- describes what is stored.
--
-- KEYS  the counter, or else the next key once more
--       the locks of the short releases, renewals and takes; the takes' ledgers; maybe the releases'
--       the keys of each other operation
-- ARGV  1 the stamp of the term that the counter must hold, or '' for no check
--       2 the shape: the numbers of short releases, renewals and takes, and the flags, a byte each
--       3 a number that new fences must exceed, or '' to grant nothing
--       4 the beginning of a new holder's record
--       5 a receipt that identifies the batch, or ''
--       a credential for each short release; a credential and a TTL for each renewal; a ticket and a
--       TTL for each take; a verb, a count of keys and two arguments for each other operation
--
-- A batch that is spread over the slots of a Cluster node has short operations only. Their keys,
-- and then a counter for each take, come at the end of ARGV.
--
-- The reply is -1 if the term is over. Otherwise it is the fence of the short takes or, if there is
-- more to say, a list: that fence, the server's time, and then a position and an answer for each
-- operation that did not simply succeed.

local KEYS, ARGV, call, try, sub = KEYS, ARGV, redis.call, redis.pcall, string.sub
local counter, receipt = KEYS[1] ~= KEYS[2] and KEYS[1], ARGV[5]

local shape = ARGV[2] + 0
local releases = shape % 256
shape = (shape - releases) / 256
local renewals = shape % 256
shape = (shape - renewals) / 256
local takes = shape % 256
local flags = (shape - takes) / 256
local releaseLedgers, proving, spread = flags % 2 == 1, flags % 4 >= 2, flags >= 4

local holders = releases + renewals -- operations that come with a credential
local firstTicket = 6 + holders + renewals
local nextArg = firstTicket + 2 * takes
local onlyShort = spread or not ARGV[nextArg]

-- Plain releases are right in any term, so they are spared the check.
local unchecked = onlyShort and renewals + takes == 0 and releases > 0 and not proving
if not unchecked and ARGV[1] ~= '' and call('HGET', counter, 'term') ~= ARGV[1] then
  return -1
end
if proving then -- A replica's acknowledgement proves something only if it follows a write.
  try('ZREM', counter, '') -- After any removal, a server that is out of memory allows a write.
  call('HSET', counter, 'beat', '1')
end
