-- Everything that the store does in Redis, each call in one atomic step.
-- KEYS[1] is the prefix of all keys, and ARGV[1] names the function to call.
--
--   task:ID, value:KEY   a task's body; a value's revision and body
--   revisions, records   by task id: its revision; its size, and the sets that it is in
--   finished, paused, spent, lasting
--                        the queues that retention takes from, by time of writing
--   running:REPLICA      the tasks that a replica runs
--   index:...            a list or an alias; a member is 16 digits of time, then the id
--   replicas             by time of the last heartbeat
--   state                the format, the sizes, and the times of heartbeats
--
-- Redis checks `maxmemory` only at a script's first write. So a function that stores something
-- begins with that, and is refused whole; the heartbeat begins with a deletion, and still runs.

local prefix = KEYS[1]
local state = prefix .. 'state'

-- What the keys and indexes add to each entry, roughly.
local OVERHEAD = 1024

local function now()
  local time = redis.call('TIME')
  return time[1] * 1000 + time[2] / 1000
end

local function read_record(id)
  local record = redis.call('HGET', prefix .. 'records', id)
  return record and cjson.decode(record)
end

local function account(queue, size)
  redis.call('HINCRBY', state, queue == 'spent' and 'spent' or 'size', size)
  if queue == 'lasting' then redis.call('HINCRBY', state, 'lasting', size) end
end

local function unlink(id, record)
  redis.call('ZREM', prefix .. record.queue, id)
  for _, index in ipairs(record.indexes) do
    redis.call('ZREM', prefix .. index, record.member)
  end
  account(record.queue, -record.size)
end

local function remove_task(id)
  local record = read_record(id)
  if record then unlink(id, record) end
  redis.call('UNLINK', prefix .. 'task:' .. id)
  redis.call('HDEL', prefix .. 'records', id)
  redis.call('HDEL', prefix .. 'revisions', id)
end

local function release_value(key)
  local size = redis.call('HGET', prefix .. 'sizes', key)
  if size then
    account('lasting', -size)
    redis.call('HDEL', prefix .. 'sizes', key)
    redis.call('ZREM', prefix .. 'lasting', key)
  end
end

local function remove_value(key)
  release_value(key)
  redis.call('UNLINK', prefix .. 'value:' .. key)
end

local function exceeds(counter, limit)
  return tonumber(redis.call('HGET', state, counter) or 0) > limit
end

-- Deletes up to `count` entries, and says whether there may be more.
local function trim(count, age, size, spent_age)
  local time = now()
  for _, queue in ipairs {
    { 'spent', remove_task, spent_age, 'spent', size / 4 },
    -- Conversations past half of the size go first, or they would leave no room for a result.
    { 'lasting', remove_value, age, 'size', size, size / 2 },
    { 'finished', remove_task, age, 'size', size },
    { 'lasting', remove_value, age, 'size', size },
    { 'paused', remove_task, age, 'size', size },
  } do
    local name, remove, max_age, counter, limit, share = unpack(queue)
    while not share or exceeds(name, share) do
      local first = redis.call('ZRANGE', prefix .. name, 0, 0, 'WITHSCORES')
      if not first[1] or not (time - first[2] > max_age or exceeds(counter, limit)) then break end
      if count == 0 then return true end
      redis.call('ZREM', prefix .. name, first[1])
      remove(first[1])
      count = count - 1
    end
  end
  return false
end

local function make_room(size)
  if exceeds('size', size) or exceeds('spent', size / 4) then
    trim(1000, math.huge, size, math.huge)
  end
end

local calls = {}

function calls.put(id, revision, queue, member, replica, size, body, ...)
  if (redis.call('HGET', prefix .. 'revisions', id) or 0) + 1 ~= tonumber(revision) then
    return 0
  end
  redis.call('SET', prefix .. 'task:' .. id, body)
  local time, old = now(), read_record(id)
  if old then unlink(id, old) end
  local record = { queue = queue, member = member, size = #body + OVERHEAD, indexes = { ... } }
  if queue == 'running' then
    -- A task stays with the replica that started its turn, whoever else writes it.
    record.runner = old and old.runner or replica
    record.queue = 'running:' .. record.runner
    redis.call('ZADD', prefix .. 'replicas', 'NX', time, record.runner)
  end
  redis.call('ZADD', prefix .. record.queue, time, id)
  for _, index in ipairs(record.indexes) do
    redis.call('ZADD', prefix .. index, 0, member)
  end
  redis.call('HSET', prefix .. 'records', id, cjson.encode(record))
  redis.call('HSET', prefix .. 'revisions', id, revision)
  account(queue, record.size)
  make_room(tonumber(size))
  return 1
end

function calls.put_value(key, revision, lifetime, size, body)
  local name = prefix .. 'value:' .. key
  if (redis.call('HGET', name, 'revision') or '0') ~= revision then return 0 end
  redis.call('HSET', name, 'revision', revision + 1, 'body', body)
  release_value(key)
  if lifetime ~= '' then
    redis.call('PEXPIRE', name, lifetime)
    return 1
  end
  redis.call('PERSIST', name)
  redis.call('ZADD', prefix .. 'lasting', now(), key)
  redis.call('HSET', prefix .. 'sizes', key, #body + OVERHEAD)
  account('lasting', #body + OVERHEAD)
  make_room(tonumber(size))
  return 1
end

-- Gives the total, the bodies of a page, and the page's last member if more follow.
function calls.list(index, from, to, limit, max_size)
  index, limit = prefix .. index, tonumber(limit)
  local total, bodies, size = redis.call('ZLEXCOUNT', index, to, '+'), {}, 0
  local members = redis.call('ZREVRANGEBYLEX', index, from, to, 'LIMIT', 0, limit + 1)
  for position, member in ipairs(members) do
    if position > limit or size > tonumber(max_size) then
      return { total, bodies, members[position - 1] or false }
    end
    local body = redis.call('GET', prefix .. 'task:' .. member:sub(17))
    if body then
      table.insert(bodies, body)
      size = size + #body
    end
  end
  return { total, bodies, false }
end

-- Gives the store's format, and whether retention has more to delete.
function calls.beat(replica, format, silence, age, size, spent_age)
  local known = redis.call('HMGET', state, 'format', 'beat')
  if known[1] and known[1] ~= format then return { tonumber(known[1]), 0 } end
  redis.call('ZREM', prefix .. 'replicas', replica)
  local time = now()
  redis.call('ZADD', prefix .. 'replicas', time, replica)
  -- When nobody was heard for a while, Redis may have been away: everybody's time starts again.
  if time - (known[2] or 0) > tonumber(silence) then
    redis.call('HSET', state, 'format', format, 'heard_since', time)
  end
  redis.call('HSET', state, 'beat', time)
  local is_behind = trim(1000, tonumber(age), tonumber(size), tonumber(spent_age))
  return { tonumber(format), is_behind and 1 or 0 }
end

-- The tasks of dead replicas, and of the `doubtful` members those that this replica did write.
function calls.orphans(replica, lease, silence, ...)
  local time, orphans = now(), {}
  for _, member in ipairs { ... } do
    local record = read_record(member:sub(17))
    if record and record.runner == replica and record.member == member then
      table.insert(orphans, member:sub(17))
    end
  end
  local known = redis.call('HMGET', state, 'beat', 'heard_since')
  if time - (known[1] or 0) > tonumber(silence) or time - (known[2] or time) < tonumber(lease) then
    return orphans
  end
  for _, dead in ipairs(redis.call('ZRANGEBYSCORE', prefix .. 'replicas', '-inf', time - lease)) do
    local running = redis.call('ZRANGE', prefix .. 'running:' .. dead, 0, -1)
    if #running == 0 then redis.call('ZREM', prefix .. 'replicas', dead) end
    for _, id in ipairs(running) do table.insert(orphans, id) end
  end
  return orphans
end

return calls[ARGV[1]](unpack(ARGV, 2))
