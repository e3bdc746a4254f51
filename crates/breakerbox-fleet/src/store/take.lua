-- Takes permits from a token bucket, by the store's clock. See docs/design/fleet-protocol.md.
-- KEYS: the bucket. ARGV: nanoseconds per permit, burst, permits.
-- Returns whether they were taken, the permits left, and the microseconds to wait if not.

local interval, burst, permits = ARGV[1] / 1000, tonumber(ARGV[2]), tonumber(ARGV[3])
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]

-- A bucket that is missing or unreadable is full.
local used = 0
local stored = redis.pcall('GET', KEYS[1])
if type(stored) == 'string' then
  local at, before = string.match(stored, '^(%d+) (%d+%.%d+)$')
  if at and tonumber(before) < 2 ^ 32 then
    -- `used` can exceed this node's burst, if another node has a larger burst.
    used = math.max(0, before - math.max(0, now - at) / interval)
    -- After the clock was set back, the bucket refills from now, and not from a time yet to come.
    stored = tonumber(at) <= now
  end
end

local is_granted = used + permits <= burst
if is_granted then
  used = used + permits
end
if is_granted or stored ~= true then
  local until_full = math.min(math.ceil(used * interval / 1000) + 1, 1e13)
  redis.call('SET', KEYS[1], string.format('%.0f %.9f', now, used), 'PX', string.format('%.0f', until_full))
end
local wait = is_granted and 0 or math.ceil((used + math.min(permits, burst) - burst) * interval)
return { is_granted and 1 or 0, math.max(0, math.floor(burst - used)), wait }
