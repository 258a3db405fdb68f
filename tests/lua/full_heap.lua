-- Under a limit, each operation finds the heap full of objects that have just died, and must
-- collect them instead of failing. command.tap runs it.
local check = require "check"
local equal = check.equal

local ballast = {}

-- Fills the heap to its last bytes. It stays full until `drop`.
local function fill()
  local size = 1 << 16
  local function add()
    while true do ballast[1] = {ballast[1], ("x"):rep(size)} end
  end
  ballast[1] = false
  while size > 0 do
    equal(select(2, pcall(add)), "not enough memory")
    size = size // 16
  end
end

local function drop() ballast[1] = false end

local function case(name, operation)
  collectgarbage()
  local ok, message = coroutine.resume(coroutine.create(function() fill() drop() operation() end))
  assert(ok, name .. ": " .. tostring(message))
end

local many = {}
for i = 1, 30000 do many[i] = i % 1000 == 0 and {i} or i end
local function is_many(...)
  equal(select("#", ...), #many); assert(select(-1, ...) == many[#many])
end

-- The stack and the frames, with young values in flight.
local function count(depth, t)
  return depth == 0 and 0 or count(depth - 1, {depth}) + t[1] // t[1]
end
local function variadic(depth, ...)
  return depth == 0 and select("#", ...) or 0 + variadic(depth - 1, ...)
end
local callable = setmetatable({}, {__call = function(self, depth)
  return depth == 0 and 0 or 1 + self(depth - 1)
end})
local function native(depth)
  return depth == 0 and 0 or select(2, assert(pcall(math.abs, 1))) + native(depth - 1)
end
case("calls", function() equal(count(10000, {1}), 10000) end)
case("varargs", function() equal(variadic(3000, 1, 2, 3), 3) end)
case("__call", function() equal(callable(10000), 10000) end)
case("frames of natives", function() equal(native(10000), 10000) end)
case("unpack", function() is_many(table.unpack(many)) end)

-- These fill the heap later, with the values already on a stack.
local function late(name, operation)
  collectgarbage()
  local ok, message = coroutine.resume(coroutine.create(operation), table.unpack(many))
  assert(ok, name .. ": " .. tostring(message))
end
late("...", function(...) fill() drop() is_many(...) end)
late("{...}", function(...) is_many(...) fill() drop() equal(#{...}, #many) end)
late("resume", function(...)
  local function after(...) fill() drop() return ... end
  coroutine.wrap(is_many)(after(...))
end)
local source = coroutine.wrap(function(...)
  while true do coroutine.yield() coroutine.yield(...) end
end)
source(table.unpack(many))
case("yield", function() is_many(source()) end)

local fresh = {}
for i = 1, 3000 do fresh[i] = coroutine.create(coroutine.yield) end
case("fibers", function() for i = 1, #fresh do assert(coroutine.resume(fresh[i])) end end)
fresh = nil

-- The compiler.
local chunk = "local t = {} " .. ("t[#t + 1] = function() return 1 end "):rep(2000) .. "return #t"
local path = os.tmpname()
assert(io.open(path, "w")):write(chunk):close()
package.path = path
case("load", function() equal(assert(load(chunk))(), 2000) end)
case("loadfile", function() equal(assert(loadfile(path))(), 2000) end)
case("dofile", function() equal(dofile(path), 2000) end)
case("require", function() equal(require "chunk", 2000) end)
os.remove(path)

-- Library functions that make a little at a time.
local kept = {}
for i = 1, 300 do kept[i] = {} end
local wide = ("y"):rep(3000)
for name, make in pairs{
  format = function() return ("%s%d"):format(wide, 1) end,
  gsub = function() return (wide:gsub("^y", "z1")) end,
} do
  case(name, function() for i = 1, 300 do kept[i] = make() equal(#kept[i], 3001) end end)
end

local mortal, all = {__gc = type}, {}
for i = 1, 20000 do all[i] = {} end
case("finalizers", function() for i = 1, #all do setmetatable(all[i], mortal) end end)

-- A native that has called back is not run again.
local calls = 0
local named = setmetatable({}, {__tostring = function()
  calls = calls + 1
  fill() drop()
  return wide
end})
pcall(string.format, "%s!", named)
equal(calls, 1)

-- With nothing dead, the attempts end.
fill()
local ok, message = pcall(count, 100000, kept)
local loaded, complaint = load(chunk)
drop()
check.values(ok, message, loaded, complaint)(false, "not enough memory", nil, "not enough memory")
