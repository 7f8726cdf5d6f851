local micros

-- clock returns the server's time in microseconds, and reads it once at most.
local function clock()
  if not micros then
    local time = try('TIME')
    if time.err then -- Some services forbid TIME in scripts. An expiry tells the time as well.
      try('ZREM', counter, '')
      call('HSET', counter, 'beat', '1')
      call('PEXPIREAT', counter, '4000000000000')
      micros = (4e12 - call('PTTL', counter)) * 1000
      call('PERSIST', counter)
    else
      micros = time[1] * 1000000 + time[2]
    end
  end
  return micros
end
