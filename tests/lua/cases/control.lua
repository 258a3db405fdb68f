-- Loops, goto, closures, varargs, tail calls and variables that are closed.
local check = require "check"
local equal, values, fails = check.equal, check.values, check.fails

local function visited(first, last, step)
  local list = {}
  for i = first, last, step do list[#list + 1] = i end
  return list
end
equal(visited(1, 3.9, 1), {1, 2, 3})
equal(visited(1.0, 2, 0.5), {1.0, 1.5, 2.0})
equal(visited(3, 1, -2), {3, 1})
equal(visited(1, 0, 1), {})
equal(visited(math.maxinteger - 1, math.huge, 1), {math.maxinteger - 1, math.maxinteger})
equal(visited(1, 0 / 0, 1), {})
fails("'for' step is zero", visited, 1, 2, 0)
fails("'for' limit", visited, 1, {}, 1)

local counters = {}
for i = 1, 3 do
  local own = {i * 10}
  counters[i] = function() own = {own[1] + 1} return i, own[1] end
end
values(counters[1]())(1, 11)
values(counters[1]())(1, 12)
values(counters[3]())(3, 31)

do
  local made, n = {}, 0
  ::again::
  local mine = n
  made[#made + 1] = function() return mine end
  n = n + 1
  if n < 3 then goto again end
  equal({made[1](), made[2](), made[3]()}, {0, 1, 2})
end

-- A callee stores young objects in a variable that is still on its caller's stack.
local kept
local function keep(n) kept = {n, kept} end
for i = 1, 200 do keep(i) end
equal({kept[1], kept[2][1]}, {200, 199})

local function pass(...) return ... end
values(pass())()
values(pass(nil, nil))(nil, nil)
values((pass(1, 2)))(1)
values(select(-2, 1, 2, 3))(2, 3)
equal({pass(1, 2), pass(3, 4)}, {1, 3, 4})
equal(select("#", pass(table.unpack({}, 1, 5000))), 5000)
fails("index out of range", select, 0)

local function count_down(n, carried)
  if n == 0 then return carried end
  return count_down(n - 1, {carried[1] + 1})
end
local calls = check.size(1500000, 300)
equal(count_down(calls, {0}), {calls})

local a, b, t = 1, 2, {}
a, b, t[a] = b, a, "first"
equal({a, b, t}, {2, 1, {"first"}})

local log = {}
local function closer(name)
  return setmetatable({}, {__close = function(_, e) log[#log + 1] = name .. ":" .. tostring(e) end})
end
local function closing()
  local _ <close> = closer("a")
  local _ <close> = closer("b")
  return {"result"}
end
equal(closing(), {"result"})
values(pcall(function() local _ <close> = closer("c") error("boom", 0) end))(false, "boom")
for _ in next, {1, 2}, nil, closer("loop") do break end
equal(log, {"b:nil", "a:nil", "c:boom", "loop:nil"})
fails("variable 'x' got a non-closable value", "local x <close> = 1")
fails("attempt to assign to const variable 'x'", "local x <const> = 1; x = 2")
fails("jumps into the scope of local 'x'", "goto l; local x; ::l:: print(x)")
