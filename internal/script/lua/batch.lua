-- One call runs a batch of operations.
--
-- KEYS  the counter, or else the next key once more
--       the locks of the short releases, renewals and takes; the takes' ledgers; maybe the releases'
--       the keys of each other operation, and then of each bundle
-- ARGV  the manifest
--       the TTLs of the short renewals and the specs of the short takes, each once for a run of equal ones
--         (a spec is a ticket without its ID)
--       a verb, a count of keys and two arguments for each other operation, and then for each bundle
--
-- An argument costs Redis half as much as a command, so the manifest packs many into one string:
--   a byte for each of the counts and flags below
--   a number that new fences must exceed, the time for a new holder's record, and the batch's receipt
--   a width and a credential for each short release, a mark and a credential for each short renewal,
--     and a mark, a width and an ID for each short take; a width is a byte that counts its locks,
--     and a mark is '+' where the next TTL or spec begins to apply
--   the stamp of the term that the counter must hold
--
-- A batch that is spread over the slots of a Cluster node has only short operations on one lock. Their keys,
-- and then a counter for each take, come at the end of ARGV.
--
-- The reply is -1 if the term is over. Otherwise it is the fence of the short takes or, if there is
-- more to say, a list: that fence, the server's time, and then a position and an answer for each
-- operation that did not simply succeed.

local KEYS, ARGV, call, try, sub = KEYS, ARGV, redis.call, redis.pcall, string.sub
local counter, manifest = KEYS[1] ~= KEYS[2] and KEYS[1], ARGV[1]
local releases, renewals, takes, heldLocks, takenLocks, runs, check, mayGrant, proving, spread, releaseLedgers = string.byte(manifest, $manifest.shape)
mayGrant, proving, spread, releaseLedgers = mayGrant == 1, proving == 1, spread == 1, releaseLedgers == 1

local holders = releases + renewals -- operations that come with a credential
local stampAt = $manifest.entries< + holders * ($credential.id> + 1) + takes * ($ticket.id> + 2)
local onlyShort = spread or not ARGV[runs + 2]

if check == $always and call('HGET', counter, 'term') ~= sub(manifest, stampAt) then
  return -1
end
if proving then -- A replica's acknowledgement proves something only if it follows a write.
  try('ZREM', counter, '') -- After any removal, a server that is out of memory allows a write.
  call('HSET', counter, 'beat', '1')
end
