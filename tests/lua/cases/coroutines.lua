-- Coroutines: values both ways, yields from inside pcall and metamethods, closing, abandonment.
local check = require "check"
local equal, values, fails = check.equal, check.values, check.fails

local co = coroutine.create(function(a, b)
  local got = {coroutine.yield({a + b}, coroutine.isyieldable())}
  return got, coroutine.status(coroutine.running())
end)
values(coroutine.resume(co, 1, 2))(true, {3}, true)
equal(coroutine.status(co), "suspended")
values(coroutine.resume(co, {"x"}, "y"))(true, {{"x"}, "y"}, "running")
values(coroutine.resume(co))(false, "cannot resume dead coroutine")
values(coroutine.isyieldable(), select(2, coroutine.running()))(false, true)
fails("outside a coroutine", coroutine.yield)
fails("attempt to yield across a C-call boundary", coroutine.wrap(table.sort), {1, 2}, coroutine.yield)

local asking = setmetatable({}, {
  __index = function(_, k) return coroutine.yield(k) end,
  __add = function() return coroutine.yield("add") end,
  __lt = function() return coroutine.yield("lt") end,
  __concat = function() return coroutine.yield("concat") end,
  __close = function() coroutine.yield("close") end,
})
local step = coroutine.wrap(function()
  return pcall(function()
    local _ <close> = asking
    error({asking.key, asking + 1, asking < asking, "a" .. "b" .. asking})
  end)
end)
values(step(), step(1), step(2), step(nil), step("c"))("key", "add", "lt", "concat", "close")
values(step())(false, {1, 2, false, "ac"})

local closed
co = coroutine.create(function()
  local _ <close> = setmetatable({}, {__close = function() closed = true error("late", 0) end})
  coroutine.yield()
end)
coroutine.resume(co)
values(coroutine.close(co))(false, "late")
values(closed, coroutine.status(co))(true, "dead")

-- Many coroutines hold young data in open frames, resume out of order, and some are abandoned
-- while a closure still shares one of their variables.
local count = check.size(3000, 20)
local tasks, peeks, alive = {}, {}, setmetatable({}, {__mode = "k"})
for i = 1, count do
  tasks[i] = coroutine.create(function()
    local list = {i}
    peeks[i] = i % 4 == 0 and function() return list[1] end or nil
    while true do list = {list[1] + coroutine.yield(list[1]), list} end
  end)
  alive[tasks[i]] = true
  coroutine.resume(tasks[i])
end
for i = count, 1, -1 do values(coroutine.resume(tasks[i], 10))(true, i + 10) end
for i = 1, count, 2 do tasks[i] = false end
for i = 4, count, 4 do tasks[i] = false end
collectgarbage()
for i = 4, count, 4 do equal(peeks[i](), i + 10) end
peeks = nil
collectgarbage()
local left = 0
for _ in pairs(alive) do left = left + 1 end
equal(left, count // 4)
