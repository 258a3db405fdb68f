-- Every route to unbounded recursion ends in an error, and leaves the state as it found it.
local check = require "check"
local equal, fails = check.equal, check.fails

-- The most levels that each kind of route may reach.
local CALLBACKS, METAMETHODS, CALLS = 240, 1800, 1000000

-- A route calls `step` at each level, so one that has no limit fails instead of hanging.
local levels, most = 0, 0
local function step()
  levels = levels + 1
  if levels > most then
    io.stderr:write(debug.traceback("more than " .. most .. " levels", 2), "\n")
    os.exit(false)
  end
end

local function pcall_depth()
  local depth = 0
  local function dive() depth = depth + 1; pcall(dive) end
  dive()
  return depth
end

local function ends(limit, text, route)
  levels, most = 0, limit
  fails(text, route)
  assert(levels > 90, levels)
  local depth = pcall_depth()
  assert(depth >= 195 and depth <= CALLBACKS, depth)
end

local function overflows(limit, route) ends(limit, "C stack overflow", route) end
local function object(event, handler) return setmetatable({}, {[event] = handler}) end
local function raise(ok, message) if not ok then error(message, 0) end end

-- pcall and xpcall, with messages and arguments that grow at each level.
local function protected() step(); assert(pcall(protected)) end
local function variadic(...) step(); assert(pcall(variadic, 1, ...)) end
local function growing(text) step(); raise(pcall(growing, (text or "") .. "x")) end
local function traced() step(); raise(xpcall(traced, debug.traceback)) end
local function doubled() step(); raise(select(2, pcall(pcall, doubled))) end
local function looping() for _ = 1, 1000 do end step(); assert(pcall(looping)) end
for _, route in ipairs{protected, variadic, growing, traced, doubled, looping} do
  for _ = 1, check.size(5, 1) do overflows(CALLBACKS, route) end
end

-- Coroutines share the limit with their resumers.
local function wrapped() step(); coroutine.wrap(wrapped)() end
local function resumed() step(); assert(coroutine.resume(coroutine.create(resumed))) end
local function mixed()
  step()
  assert(pcall(levels % 50 == 0 and coroutine.wrap(mixed) or mixed))
end
local function closed()
  step()
  local co = coroutine.create(function()
    local _ <close> = object("__close", closed)
    coroutine.yield()
  end)
  assert(coroutine.resume(co))
  assert(coroutine.close(co))
end
for _, route in ipairs{wrapped, resumed, mixed, closed} do overflows(CALLBACKS, route) end

-- The library's calls back into Lua.
local function sorted() step(); table.sort({1, 2}, sorted) end
local function replaced() step(); string.gsub("a", ".", replaced) end
local function looked_up() step(); string.gsub("a", ".", object("__index", looked_up)) end
local function shown() step(); return tostring(object("__tostring", shown)) end
local function formatted() step(); return ("%s"):format(object("__tostring", formatted)) end
local function paired() step(); return pairs(object("__pairs", paired)) end
local function stepped() step(); for _ in ipairs(object("__index", stepped)) do end end
local function joined() step(); return table.concat(object("__len", joined)) end
local function read() step(); assert(load(read)) end
local function required() step(); package.preload.again = required; require "again" end
for _, route in ipairs{sorted, replaced, looked_up, shown, formatted, paired, stepped, joined, read,
                       required} do
  overflows(CALLBACKS, route)
end

local path = os.tmpname()
assert(io.open(path, "w")):write("again()"):close()
function again() step(); dofile(path) end
overflows(CALLBACKS, again)
os.remove(path)

-- What is legitimate still works, and a coroutine takes its depth along when it yields.
local function nest(depth, f)
  if depth == 0 then return f() end
  return select(2, assert(pcall(nest, depth - 1, f)))
end
local suspended = coroutine.wrap(function() return nest(190, coroutine.yield) end)
suspended()
equal(nest(190, function() return "deep" end), "deep")
equal(suspended("resumed"), "resumed")
local abandoned = coroutine.create(nest)
assert(coroutine.resume(abandoned, 190, coroutine.yield))
assert(coroutine.close(abandoned))
local sums = object("__index", function(t, n) return n == 0 and 0 or n + t[n - 1] end)
for _ = 1, check.size(100, 1) do equal(sums[1500], 1500 * 1501 // 2) end

-- A handler has room for pcalls of its own.
local function handled()
  raise(xpcall(handled, function() return nest(5, function() return "room" end) end))
end
check.values(pcall(handled))(false, "room")

-- Metamethods.
for event, code in pairs{
  __add = "x + x", __sub = "x - 1", __mul = "2 * x", __div = "x / 0.5", __mod = "x % x",
  __pow = "x ^ x", __idiv = "x // x", __band = "x & x", __bor = "x | x", __bxor = "x ~ x",
  __shl = "x << 1", __shr = "x >> 1", __unm = "-x", __bnot = "~x", __len = "#x",
  __concat = "x .. 'a'", __lt = "x < x", __le = "x <= 1", __eq = "x == {}", __index = "x:method()",
} do
  local x = {}
  local source = "local x, step = ... return function() step() return (%s) end"
  local route = load(source:format(code))(x, step)
  setmetatable(x, {[event] = route})
  overflows(METAMETHODS, route)
end
local prefixed = object("__index", function(t, key) step(); return t["_" .. key] end)
local stored = object("__newindex", function(t, key) step(); t[key] = true end)
local function closing() step(); local _ <close> = object("__close", closing) end
overflows(METAMETHODS, function() return prefixed.x end)
overflows(METAMETHODS, function() stored.x = true end)
overflows(METAMETHODS, closing)

-- A __close that fails and leaves another variable to close.
local function reopening()
  step(); local _ <close> = object("__close", reopening); error("again")
end
overflows(CALLBACKS, reopening)
overflows(CALLBACKS, coroutine.wrap(reopening))

-- A __close that runs after an error leaves the outer variables to the pcall.
local order = {}
local function noting(name)
  return object("__close", function(_, message)
    for _ in name:gmatch(".") do pcall(error) end
    order[#order + 1] = name .. message
  end)
end
local function bury(depth)
  if depth > 0 then bury(depth - 1) end
  local _ <close> = noting "outer"
  local _ <close> = noting "inner"
  error("!", 0)
end
pcall(bury, 30)
equal(order, {"inner!", "outer!"})

local circle = {}
setmetatable(circle, {__index = circle, __newindex = circle, __call = circle, __name = circle})
fails("'__index' chain too long", function() return circle.x end)
fails("'__newindex' chain too long", function() circle.x = 1 end)
fails("'__call' chain too long", circle)
assert(tostring(circle):find("^table: "))

-- Handlers that fail, or overflow in their turn.
local function failing(message) error(message) end
for _, handler in ipairs{failing, protected, sorted} do
  most = math.huge
  check.values(xpcall(protected, handler))(false, "error in error handling")
end
local function rehandled() return (select(2, xpcall(error, rehandled))) end
equal(rehandled(), "error in error handling")

-- A finalizer's error is only a warning, and finalizers do not nest.
local outcome
object("__gc", function() outcome = select(2, pcall(protected)); collectgarbage() end)
collectgarbage()
assert(outcome:find("C stack overflow"))

-- Patterns and source text.
fails("too complex", string.match, ("a"):rep(300000), (".?"):rep(300000))
fails("too many captures", string.match, "a", ("("):rep(300000))
for _, piece in ipairs{"if x then ", "while x do ", "repeat ", "for i = 1, 2 do ", "f(", "f{",
                       "local function f() ", "x = function() ", "f{[", "x[", "f(not ", "f(x .. "} do
  -- Some run out of local variables before they run out of levels.
  fails("too many", piece:rep(100000))
end

if check.slow then return end

-- Plain calls are limited by the stack alone, and may use pcall at any depth.
local function count(depth)
  return depth == 0 and nest(190, function() return 0 end) or 1 + count(depth - 1)
end
equal(count(200000), 200000)

local function plain() step(); plain() end
local function guarded() pcall(step); guarded() end
local function iterated() step(); for _ in iterated do end end
local function pending() step(); local _ <close> = object("__close", type); pending() end
local called = object("__call", function(self) step(); self() end)
for _, route in ipairs{plain, guarded, iterated, pending, called,
  function() coroutine.wrap(plain)() end} do
  ends(CALLS, "stack overflow", route)
end
most = math.huge
for _, handler in ipairs{plain, failing, protected,
  function(message) error(debug.traceback(message)) end} do
  check.values(xpcall(plain, handler))(false, "error in error handling")
end

-- Levels are counted exactly across calls from the library, which have frames that are not levels.
local function check_levels(depth)
  if depth > 0 then
    if depth % 10 ~= 0 then return (check_levels(depth - 1)) end
    local result
    if depth % 20 == 0 then
      load(function() result = check_levels(depth - 1) end)
    else
      xpcall(error, function() result = check_levels(depth - 1) end)
    end
    return result
  end
  local found, level = 0, 1
  while debug.getinfo(level, "f") do
    found = found + (debug.getinfo(level, "f").func == check_levels and 1 or 0)
    level = level + 1
  end
  equal(tonumber(debug.traceback():match("skipping (%d+)")), level - 1 - 21)
  return found
end
equal(check_levels(100), 101)
