-- One node's exchange with the fleet. The script only stores and counts, and the nodes decide.
-- docs/design/fleet-protocol.md describes the keys, which every release must read and write alike.
--
-- ARGV: 'join', 'sync' or 'leave'; the node's id; the request's number; the last change that the node
-- has received; then five for each message: the breaker's name, a verb, and its three arguments.

local META, NODES, CLAIMS, VOTES, BREAKERS, CHANGES, OVERRIDES, RESETS = unpack(KEYS)
local kind, me, number, cursor = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4]

local NODE_LIFE, KEY_LIFE, LEASE, AUDIT_INTERVAL = 5000, 60000, 600, 1000 -- milliseconds
local RESET_LIFE, CONFIRM_INTERVAL = 90 * 86400000, 3000
local CLAIMS_PER_AUDIT, TURNS_PER_SPARE = 5000, 3
local GARBAGE = 'breakerbox garbage'
local COUNT_LIMIT, TIME_LIMIT, STAMP_LIMIT = 2 ^ 32, 1e13, 2 ^ 52
local FIELDS = {
  nodes = COUNT_LIMIT, open = COUNT_LIMIT, failed_turns = COUNT_LIMIT, spare_turn = COUNT_LIMIT,
  generation = TIME_LIMIT, free_at = TIME_LIMIT, confirmed_at = TIME_LIMIT,
}

local call = redis.call
local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- Records are read once, changed in place, and written at the end. `touched` names the records to
-- write, `published` the changes that other nodes must learn of, and `spares` the spare turns
-- granted.
local records, touched, published, spares = {}, {}, {}, {}

-- Treats the keys as corrupt unless the condition holds.
local function expect(holds)
  if not holds then
    error(GARBAGE)
  end
end

local function whole(value, limit)
  expect(type(value) == 'number' and value >= 0 and value < limit and value % 1 == 0)
  return value
end

local function end_outage(record)
  record.open, record.failed_turns, record.spare_turn, record.confirmed_at = 0, 0, 0, 0
  record.holder, record.free_at, record.failed_by = '', 0, ''
end

local function read(name)
  if not records[name] then
    local record = { nodes = 0, generation = 0 }
    end_outage(record)
    local text = call('HGET', BREAKERS, name)
    if text then
      record = select(2, pcall(cjson.decode, text))
      expect(type(record) == 'table' and type(record.holder) == 'string' and type(record.failed_by) == 'string')
      for field, limit in pairs(FIELDS) do
        whole(record[field], limit)
      end
      expect(record.open <= record.nodes)
    end
    records[name] = record
  end
  return records[name]
end

local function change(name)
  touched[name] = true
  return read(name)
end

-- Returns the mode and stamp of the latest command. A reset is stored too, so that no node can
-- restore an older override.
local function latest_command(name)
  local text = call('HGET', OVERRIDES, name)
  if text then
    local mode, stamp = string.match(text, '^([%l-]+) (%d+)$')
    if mode and tonumber(stamp) < STAMP_LIMIT then
      return mode, tonumber(stamp)
    end
    call('HDEL', OVERRIDES, name)
    expect(false)
  end
  local reset = tonumber(call('ZSCORE', RESETS, name) or 0)
  if not (reset and reset >= 0 and reset < STAMP_LIMIT) then
    call('ZREM', RESETS, name)
    expect(false)
  end
  return reset > 0 and 'auto' or '', reset
end

local function store_command(name, mode, stamp)
  if stamp <= select(2, latest_command(name)) then
    return false
  end
  if mode == 'auto' then
    call('HDEL', OVERRIDES, name)
    call('ZADD', RESETS, string.format('%.0f', stamp), name)
    call('PEXPIRE', RESETS, RESET_LIFE)
  else
    call('ZREM', RESETS, name)
    call('HSET', OVERRIDES, name, string.format('%s %.0f', mode, stamp))
  end
  published[name] = true
  return true
end

local function end_generation(name)
  local record = change(name)
  record.generation = record.generation + 1
  end_outage(record)
  published[name] = true
end

-- Other nodes need the count of nodes only while some node votes.
local function count_nodes(name, difference)
  local record = change(name)
  record.nodes = record.nodes + difference
  expect(record.nodes >= record.open)
  published[name] = published[name] or record.open > 0 or nil
end

local function set_vote(node, name, votes)
  local record, claim = change(name), node .. ' ' .. name
  local counts = tonumber(call('HGET', VOTES, claim)) == record.generation
  if votes then
    call('HSET', VOTES, claim, record.generation)
  else
    call('HDEL', VOTES, claim)
  end
  if votes ~= counts then
    record.open = whole(record.open + (votes and 1 or -1), COUNT_LIMIT)
    published[name] = true
    if record.open == 0 then
      end_outage(record)
    end
  end
end

local function claim(name, votes)
  if call('ZADD', CLAIMS, 0, me .. ' ' .. name) == 1 then
    count_nodes(name, 1)
  end
  set_vote(me, name, votes)
end

local function drop(node, name)
  if call('ZREM', CLAIMS, node .. ' ' .. name) == 1 then
    set_vote(node, name, false)
    count_nodes(name, -1)
  end
end

-- Returns how many claims the node had.
local function drop_all(node)
  local claims = call('ZRANGEBYLEX', CLAIMS, '[' .. node .. ' ', '(' .. node .. '!')
  for _, entry in ipairs(claims) do
    drop(node, string.sub(entry, #node + 2))
  end
  return #claims
end

local function forget(node)
  call('ZREM', NODES, node)
  call('HDEL', META, 'request:' .. node)
  return drop_all(node)
end

local function is_current(name, generation)
  return tonumber(generation) == read(name).generation
end

-- Renews all votes for the breaker. If this node's turn was also the last to fail, the outage may
-- be this node's alone, and no vote is renewed.
local function confirm(name)
  if read(name).failed_by ~= me then
    change(name).confirmed_at = now
    published[name] = true
  end
end

local function recount(name)
  local nodes = 0
  for _, node in ipairs(call('ZRANGE', NODES, 0, -1)) do
    nodes = nodes + (call('ZSCORE', CLAIMS, node .. ' ' .. name) and 1 or 0)
  end
  expect(nodes == read(name).nodes)
end

local verbs = {}

function verbs.have(name)
  claim(name, false)
end

function verbs.vote(name, generation)
  if read(name).open == 0 then
    recount(name)
  end
  claim(name, generation == '' or is_current(name, generation))
end

function verbs.drop(name)
  drop(me, name)
end

function verbs.lease(name, generation)
  local record = read(name)
  if is_current(name, generation) and (now >= record.free_at or record.holder == me) then
    if record.holder == me and now < record.free_at and math.abs(now - record.confirmed_at) >= CONFIRM_INTERVAL then
      confirm(name)
    end
    change(name)
    record.holder, record.free_at = me, now + LEASE
  end
end

function verbs.spare(name, generation)
  local record = read(name)
  local due = record.spare_turn == 0 and 1 or record.spare_turn + TURNS_PER_SPARE
  if is_current(name, generation) and record.failed_turns >= due then
    change(name).spare_turn = record.failed_turns
    spares[name] = true
  end
end

function verbs.failed(name, generation, cooldown)
  if is_current(name, generation) then
    local record = change(name)
    confirm(name)
    record.failed_by = me
    record.failed_turns = math.min(record.failed_turns + 1, COUNT_LIMIT - 1)
    record.holder, record.free_at = '', math.max(now + cooldown, record.holder == '' and record.free_at or 0)
    published[name] = true
  end
end

function verbs.recovered(name, generation)
  if is_current(name, generation) then
    end_generation(name)
  end
end

function verbs.command(name, mode, stamp, after)
  call('ZREMRANGEBYSCORE', RESETS, '-inf', now - RESET_LIFE)
  if store_command(name, mode, math.max(math.min(tonumber(stamp), now), after + 1)) then
    end_generation(name)
  end
end

function verbs.restore(name, mode, stamp)
  store_command(name, mode, tonumber(stamp))
end

-- Forgets silent nodes, and nodes whose last request is in the future because the clock was set
-- back. Returns false if the budget ran out first.
local function audit()
  local budget = CLAIMS_PER_AUDIT
  for _, range in ipairs({ { '-inf', now - NODE_LIFE }, { now + NODE_LIFE, '+inf' } }) do
    for _, node in ipairs(call('ZRANGEBYSCORE', NODES, range[1], range[2])) do
      if budget <= 0 then
        return false
      end
      budget = budget - 1 - forget(node)
    end
  end
  return true
end

-- The sizes of the keys, which show whether another program has removed, added to or replaced a
-- key.
local function sizes()
  return table.concat({
    call('ZCARD', NODES), call('ZCARD', CLAIMS), call('HLEN', VOTES),
    call('HLEN', BREAKERS), call('ZCARD', CHANGES), call('HLEN', OVERRIDES),
  }, ' ')
end

-- Returns the number of the latest change.
local function write(sequence)
  if next(published) then
    sequence = sequence + 1
  end
  for name in pairs(published) do
    call('ZADD', CHANGES, sequence, name)
    touched[name] = true
  end
  for name in pairs(touched) do
    if read(name).nodes > 0 then
      call('HSET', BREAKERS, name, cjson.encode(records[name]))
    else
      call('HDEL', BREAKERS, name)
      call('ZREM', CHANGES, name)
    end
  end
  call('HSET', META, 'sequence', sequence, 'sizes', sizes())
  for index = 1, 6 do
    call('PEXPIRE', KEYS[index], KEY_LIFE)
  end
  return sequence
end

local function row(name)
  local record, mode, stamp = read(name), latest_command(name)
  local wait = math.max(0, record.free_at - now)
  local is_holder = record.holder == me and wait > 0
  return {
    name, record.nodes, record.open, record.generation, record.failed_turns, wait,
    is_holder and 1 or 0, spares[name] and 1 or 0, record.confirmed_at, mode, stamp,
  }
end

local function exchange()
  local meta = call('HMGET', META, 'sequence', 'audited', 'sizes', 'request:' .. me)
  local sequence = whole(tonumber(meta[1] or 0), TIME_LIMIT)
  local audited = whole(tonumber(meta[2] or 0), TIME_LIMIT)
  local previous = whole(tonumber(meta[4] or 0), TIME_LIMIT)
  -- A gap in the numbers means that the store has lost writes. An old number means that the request
  -- was delayed.
  if number <= previous or (kind ~= 'join' and (not meta[4] or number ~= previous + 1)) then
    return { 'unknown', 0, 0, now, {} }
  end

  local audits = math.abs(now - audited) >= AUDIT_INTERVAL
  local writes = audits or kind ~= 'sync' or #ARGV > 4
  if writes then
    local found = sizes()
    expect(found == meta[3] or (not meta[3] and string.match(found, '^0 0 0 0 0 ')))
  end
  -- A store that is out of memory refuses a script only if its first write could add something.
  call('ZADD', NODES, now, me)
  call('HSET', META, 'request:' .. me, number)
  if kind == 'join' then
    drop_all(me)
  end
  if audits and audit() then
    call('HSET', META, 'audited', now)
  end

  local wanted = {}
  for index = 5, #ARGV, 5 do
    verbs[ARGV[index + 1]](ARGV[index], unpack(ARGV, index + 2, index + 4))
    wanted[ARGV[index]] = true
  end
  if kind == 'leave' then
    forget(me)
  end
  if writes then
    sequence = write(sequence)
  end

  if kind == 'sync' and sequence ~= tonumber(cursor) then
    expect(sequence > tonumber(cursor))
    for _, name in ipairs(call('ZRANGEBYSCORE', CHANGES, '(' .. cursor, '+inf')) do
      wanted[name] = true
    end
  end
  local rows = {}
  for name in pairs(wanted) do
    rows[#rows + 1] = row(name)
  end
  return { 'ok', sequence, call('ZCARD', NODES), now, rows }
end

local succeeded, answer = pcall(exchange)
if succeeded then
  return answer
end
local cause = type(answer) == 'table' and answer.err or tostring(answer)
if not (string.find(cause, GARBAGE, 1, true) or string.find(cause, 'WRONGTYPE', 1, true)) then
  return redis.error_reply(cause)
end
-- The keys are corrupt, so delete them. The nodes send all that the keys held again when they
-- rejoin.
call('DEL', META, NODES, CLAIMS, VOTES, BREAKERS, CHANGES)
for key, wanted in pairs({ [OVERRIDES] = 'hash', [RESETS] = 'zset' }) do
  if call('TYPE', key).ok ~= wanted then
    call('DEL', key)
  end
end
return { 'garbage', 0, 0, now, {} }
