-- Ordinary ways of writing Lua that are hard on some part of neap-lua, in time or in memory.
-- Each runs as a process of its own, and prints a result that lua5.4 must agree with.
--
--   patterns.lua NAME     runs one
--   patterns.lua          lists them
local patterns = {}

-- Tables

function patterns.queue()
  local queue, head, tail, sum = {}, 1, 0, 0
  for i = 1, 5e6 do
    tail = tail + 1
    queue[tail] = i
    if tail - head > 1000 then
      sum, queue[head] = sum + queue[head], nil
      head = head + 1
    end
  end
  return sum
end

function patterns.short_queue()
  local queue, sum = {first = 0, last = -1}, 0
  for i = 1, 2e6 do
    for _ = 1, 2 do
      queue.last = queue.last + 1
      queue[queue.last] = i
    end
    while queue.first <= queue.last do
      sum, queue[queue.first] = sum + queue[queue.first], nil
      queue.first = queue.first + 1
    end
  end
  return sum
end

function patterns.shifted_list()
  local list, sum = {}, 0
  for i = 1, 1e6 do
    table.insert(list, i)
    if #list > 50 then sum = sum + table.remove(list, 1) end
  end
  return sum
end

local function filled(first, last, step, value)
  local array = {}
  for i = first, last, step do array[i] = value or i end
  return array
end

function patterns.array_from_two() return filled(2, 1e7, 1, true)[1e7] end
function patterns.array_from_zero() return filled(0, 5e6, 1)[5e6] end
function patterns.array_backwards() return #filled(3000000, 1, -1) end
function patterns.negative_keys() return filled(-1, -1e6, -1)[-1e6] end
function patterns.sparse_keys() return filled(1000, 1e9, 1000)[1e9] end
function patterns.huge_table() return #filled(1, 2e7, 1, "x") end

function patterns.float_keys()
  local set = {}
  for i = 1, 1e6 do set[i + 0.5] = i end
  return set[1.5]
end

function patterns.matrix()
  local rows, sum = {}, 0
  for i = 0, 999 do rows[i] = filled(0, 999, 1, 0.5) end
  for _ = 1, 10 do
    for i = 0, 999 do for j = 0, 999 do sum = sum + rows[i][j] end end
  end
  return sum
end

function patterns.one_entry_sets()
  local sets = {}
  for i = 1, 3e5 do sets[i] = {[sets] = true} end
  return #sets
end

function patterns.records()
  local all = {}
  for i = 1, 5e5 do all[i] = {id = i, name = "user" .. i % 100, tags = {"a", "b"}} end
  return all[#all].name
end

function patterns.object_keys()
  local keys, seen, count = {}, {}, 0
  for i = 1, 3e5 do keys[i] = {} end
  for _ = 1, 5 do
    for _, key in ipairs(keys) do seen[key] = (seen[key] or 0) + 1 end
  end
  for _ in pairs(seen) do count = count + 1 end
  return count
end

function patterns.turnover()
  local cache = {}
  for i = 1, 2e6 do
    cache["k" .. i] = i
    cache["k" .. i - 1000] = nil
  end
  return cache.k2000000
end

function patterns.draining_by_next()
  local count = 0
  for _ = 1, 30 do
    local set = filled(1, 3000 * 7, 7)
    for key in function() return next(set) end do set[key], count = nil, count + 1 end
  end
  return count
end

function patterns.endless_field_names()
  local sum = 0
  for i = 1, 1e5 do sum = sum + #next(load(("return {name%d = 1, other%d = 2}"):format(i, i))()) * 0 end
  return sum
end

function patterns.sort_by_field()
  local list, seed = {}, 1
  for i = 1, 2e5 do
    seed = seed * 16807 % 2147483647
    list[i] = {key = seed}
  end
  table.sort(list, function(a, b) return a.key < b.key end)
  return list[1].key
end

-- Strings

function patterns.equal_strings()
  local column = {}
  for i = 1, 2e6 do column[i] = "status " .. i % 10 end
  return column[#column]
end

function patterns.distinct_strings()
  local column = {}
  for i = 1, 1e6 do column[i] = "row " .. i end
  return column[#column]
end

function patterns.large_substrings()
  local text, sum = ("abcdefghij"):rep(1e4), 0
  for i = 1, 5e4 do sum = sum + #text:sub(i % 1000 + 1) end
  return sum
end

function patterns.consumed_text()
  local text, count = ("word "):rep(3e4), 0
  while #text > 0 do text, count = text:sub(text:find(" ", 1, true) + 1), count + 1 end
  return count
end

function patterns.large_formats()
  local text, sum = ("x"):rep(5e4), 0
  for i = 1, 5e4 do sum = sum + #("%s%d"):format(text, i) end
  return sum
end

function patterns.growing_field()
  local holder = {text = ""}
  for i = 1, 3e4 do holder.text = holder.text .. i end
  return #holder.text
end

function patterns.lines()
  local file, sum = io.tmpfile(), 0
  for i = 1, 1e6 do file:write(i, " items\n") end
  file:seek("set")
  for line in file:lines() do sum = sum + line:match("%d+") end
  return sum
end

-- Control

function patterns.close()
  local count = 0
  local resource = setmetatable({}, {__close = function() count = count + 1 end})
  for _ = 1, 5e6 do local _ <close> = resource end
  return count
end

function patterns.close_on_return()
  local count = 0
  local resource = setmetatable({}, {__close = function() count = count + 1 end})
  local function use(i)
    local _ <close> = resource
    return math.abs(i)
  end
  for i = 1, 3e6 do use(i) end
  return count
end

function patterns.callable()
  local add, sum = setmetatable({}, {__call = function(_, a, b) return a + b end}), 0
  for i = 1, 1e7 do sum = add(sum, i) end
  return sum
end

function patterns.deep_recursion()
  local function depth(n) if n == 0 then return 0 end return 1 + depth(n - 1) end
  local sum = 0
  for _ = 1, 40 do sum = sum + depth(150000) end
  return sum
end

function patterns.errors()
  local count = 0
  for i = 1, 1e6 do count = count + select(2, pcall(error, {code = i})).code end
  return count
end

function patterns.varargs()
  local function sum(...)
    local total = 0
    for i = 1, select("#", ...) do total = total + select(i, ...) end
    return total
  end
  local total = 0
  for i = 1, 1e6 do total = total + sum(i, 2, 3, 4, 5) + table.pack(i, i).n end
  return total
end

function patterns.generator()
  local sum = 0
  for i in coroutine.wrap(function() for i = 1, 5e6 do coroutine.yield(i) end end) do sum = sum + i end
  return sum
end

function patterns.short_coroutines()
  local sum = 0
  local function body(a) return a + coroutine.yield(a) end
  for i = 1, 5e5 do
    local step = coroutine.wrap(body)
    sum = sum + step(i) + step(1)
  end
  return sum
end

function patterns.many_coroutines()
  local all = {}
  for i = 1, 1e5 do
    all[i] = coroutine.create(function() while true do coroutine.yield() end end)
    coroutine.resume(all[i])
  end
  for _ = 1, 10 do for _, each in ipairs(all) do coroutine.resume(each) end end
  return #all
end

function patterns.closures()
  local all = {}
  for i = 1, 1e6 do all[i] = function() return i end end
  return all[#all]()
end

-- The collector

function patterns.idle_collections()
  for _ = 1, 2e4 do collectgarbage() end
  return true
end

function patterns.idle_steps()
  for i = 1, 2e4 do
    local _ = {i}
    collectgarbage("step")
  end
  return true
end

function patterns.counted_memory()
  local most = 0
  for _ = 1, 2e6 do most = math.max(most, collectgarbage("count")) end
  return most > 0
end

function patterns.weak_values()
  local cache, sum = setmetatable({}, {__mode = "v"}), 0
  for i = 1, 2e6 do
    local entry = {i}
    cache[i % 10000 + 1] = entry
    sum = sum + entry[1]
  end
  return sum
end

function patterns.weak_keys()
  local notes = setmetatable({}, {__mode = "k"})
  for i = 1, 2e6 do notes[{}] = i end
  return true
end

function patterns.finalizers()
  local class = {__gc = function() end}
  for _ = 1, 1e6 do setmetatable({}, class) end
  return true
end

-- The compilers

function patterns.data_chunk()
  local rows = {"return {"}
  for i = 1, 1e5 do rows[#rows + 1] = ("{id = %d, name = 'n%d', at = {%d.5, 2}},"):format(i, i, i) end
  return #load(table.concat(rows) .. "}")()
end

function patterns.dead_chunks()
  local kept, sum = {}, 0
  for i = 1, 300 do kept[i] = load("local s = 0 for i = 1, 100 do s = s + i * " .. i .. " end return s") end
  for _ = 1, 300 do
    for _, each in ipairs(kept) do sum = sum + each() end
    load("for i = 1, 200 do local x = i * 2 end")()
    collectgarbage()
  end
  return sum
end

function patterns.brief_chunks()
  local sum = 0
  for i = 1, 2e4 do sum = sum + load("local s = 0 for i = 1, 200 do s = s + i * " .. i .. " end return s")() end
  return sum
end

function patterns.many_loops()
  local kept, sum = {}, 0
  for i = 1, 12000 do kept[i] = load("local s = 0 for i = 1, 100 do s = s + i * " .. i .. " end return s") end
  for _ = 1, 30 do for _, each in ipairs(kept) do sum = sum + each() end end
  return sum
end

if arg[1] then
  print(assert(patterns[arg[1]], "no such pattern")())
else
  for name in pairs(patterns) do print(name) end
end
