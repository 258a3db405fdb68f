-- Metamethods, and the raw functions that pass them by.
local check = require "check"
local equal, values, fails = check.equal, check.values, check.fails

local meta = {}
local object = setmetatable({}, meta)
for event, op in pairs{add = "+", sub = "-", mul = "*", div = "/", mod = "%", pow = "^", idiv = "//",
                       band = "&", bor = "|", bxor = "~", shl = "<<", shr = ">>", concat = ".."} do
  meta["__" .. event] = function(a, b) return {event, a == object, b == object} end
  equal(load("return ... " .. op .. " 1")(object), {event, true, false})
  equal(load("return '1' " .. op .. " ...")(object), {event, false, true})
end
meta.__len = function() return 7 end
meta.__unm = function() return "minus" end
meta.__call = function(self, ...) return self == object, ... end
meta.__lt = function(a) return a == object and 1 or nil end
values(#object, rawlen(object), -object, object < 1, object > 1)(7, 0, "minus", true, false)
values(object(1, nil))(true, 1, nil)

local always = {__eq = function() return "yes" end}
local x, y = setmetatable({}, always), setmetatable({}, always)
values(x == y, x ~= y, rawequal(x, y), x == 1)(true, false, false, false)

-- One site sees a metatable change, a method appear nearer, and a method go.
local Base = {name = function() return "base" end}
local Derived = setmetatable({}, {__index = Base})
local instance = setmetatable({}, {__index = Derived})
local names = {}
for i = 1, 400 do
  if i == 100 then Derived.name = function() return "derived" end end
  if i == 200 then instance.name = function() return "own" end end
  if i == 300 then instance.name, Derived.name = nil, nil end
  if i == 400 then getmetatable(instance).__index = function() return type end end
  names[instance:name()] = (names[instance:name()] or 0) + 1
end
equal(names, {base = 199, derived = 100, own = 100, table = 1})

local writes = 0
local watched = setmetatable({1, 2}, {__newindex = function(t, k, v) writes = writes + 1 rawset(t, k, v) end})
watched[1], watched[3], watched.k = 5, 6, 7
watched[2] = nil
watched[2] = 8
equal({writes, watched[2]}, {3, 8})

local endless = {}
setmetatable(endless, {__index = endless})
fails("'__index' chain too long", function() return endless.x end)

local locked = setmetatable({}, {__metatable = "locked"})
equal(getmetatable(locked), "locked")
fails("cannot change a protected metatable", setmetatable, locked, {})
equal(tostring(setmetatable({}, {__tostring = function() return "text" end})), "text")
fails("'__tostring' must return a string", tostring, setmetatable({}, {__tostring = function() end}))
assert(tostring(setmetatable({}, {__name = "Thing"})):find("^Thing: 0x%x+$"))

local squares = setmetatable({}, {__index = function(_, i) return i <= 3 and i * i or nil end,
                                  __pairs = function() return next, {k = 1}, nil end})
local seen = {}
for i, v in ipairs(squares) do seen[i] = v end
for k, v in pairs(squares) do seen[k] = v end
equal(seen, {1, 4, 9, k = 1})
