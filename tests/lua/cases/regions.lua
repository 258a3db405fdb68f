-- What Lua programs cost the collector, judged by its work counters and never by time.
local check = require "check"

local function work()
  local s = collectgarbage("stats")
  return s.bytes_copied // 8 + s.slots_scanned + s.frames_scanned + s.log_entries_read
end

local function cost(f, ...)
  collectgarbage()
  local before = work()
  f(...)
  return work() - before
end

-- `most` bounds the words handled for each of N steps, at N, 2N and 4N. The checking modes collect
-- all the time, so there only the results count.
local function linear(name, n, most, f)
  n = check.size(n, 20)
  for _, size in ipairs{n, 2 * n, 4 * n} do
    local each = cost(f, size) / size
    assert(check.slow or each <= most, ("%s: %.1f for each of %d"):format(name, each, size))
  end
end

local function length(list)
  local n = 0
  while list do n, list = n + 1, list.next end
  return n
end

local function build(n)
  local list
  for _ = 1, n do list = {next = list} end
  return list
end

linear("a long list is returned, kept in a global and marked", 250000, 80, function(n)
  Kept = build(n)
  collectgarbage()
  check.equal(length(Kept), n)
  Kept = nil
end)

local function descend(n)
  if n == 0 then return nil end
  local rest = descend(n - 1)
  return {next = rest}
end
linear("a list is returned through frames that each add a cell", 45000, 120, function(n)
  check.equal(length(descend(n)), n)
end)

linear("a loop carries a large value that does not change", 250000, 12, function(n)
  local large, latest = build(n // 50), {0}
  for _ = 1, n do latest = {latest[1] + 1} end
  check.equal({length(large), latest[1]}, {n // 50, n})
end)

local old = {}
for i = 1, check.size(2000000, 100) do old[i] = old end
local function store(i) old[i] = {i} end
linear("each call stores once into a huge old array", 5000, 100, function(n)
  for i = 1, n do store(i * 7919 % #old + 1) end
  check.equal(old[7919 % #old + 1], {7919 % #old + 1})
end)

linear("one slot is overwritten again and again", 1000000, 20, function(n)
  local longest_log = 0
  for i = 1, n do
    old[1] = {i}
    if i % 65536 == 0 then longest_log = math.max(longest_log, collectgarbage("stats").log_entries) end
  end
  check.equal(old[1], {n})
  assert(longest_log < 500000, longest_log)
end)
old = nil

-- Garbage that dies with its call is given back at boundaries, with no collection.
local function tree(depth) return depth > 0 and {tree(depth - 1), tree(depth - 1)} or {} end
local function count(t) return t[1] and 1 + count(t[1]) + count(t[2]) or 1 end
local function request(i)
  local words = {}
  for word in ("GET /item/%d HTTP/1.1"):format(i):gmatch("%S+") do words[#words + 1] = word:lower() end
  return #table.concat(words, " ") + count(tree(4))
end
collectgarbage()
local before = collectgarbage("stats")
for i = 1, check.size(20000, 5) do assert(request(i) > 31) end
local after = collectgarbage("stats")
local function grown(name) return after[name] - before[name] end
local share = (grown("bytes_reset") + grown("bytes_evacuated")) / grown("bytes_allocated")
assert(check.slow or share > 0.8, share)

-- So are long strings, and those that are kept arrive whole.
local text, kept = ("0123456789"):rep(1e4), {}
before = collectgarbage("stats")
for i = 1, check.size(5000, 5) do
  local rest = text:sub(i)
  if i % 1000 == 1 then kept[i] = rest end
end
after = collectgarbage("stats")
assert(check.slow or grown("full_collections") < 50, grown("full_collections"))
for i, rest in pairs(kept) do assert(rest == text:sub(i)) end
