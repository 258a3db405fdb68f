-- Going too deep or too large is an error that pcall catches, and the program goes on.
local check = require "check"
local equal, fails = check.equal, check.fails

for _, shape in ipairs{{"(", ")"}, {"{", "}"}, {"- ", ""}, {"function() return ", " end"}, {"1 ^ ", ""}} do
  local function nested(depth) return "return " .. shape[1]:rep(depth) .. "1" .. shape[2]:rep(depth) end
  assert(load(nested(40)))
  assert(not load(nested(100000)))
end
assert(not load(("do "):rep(100000)))
fails("too many local variables", "local a" .. (", a"):rep(300))

if check.slow then return end

equal(load("return 0" .. (" + 1"):rep(100000))(), 100000)
fails("too large", string.rep, "x", 1 << 31)

local function dive(n) return 1 + dive({n}) end
fails("stack overflow", dive)
local _, trace = xpcall(dive, debug.traceback)
assert(trace:find("stack overflow") and trace:find("skipping %d+ levels") and #trace < 4000, trace)
fails("stack overflow", coroutine.wrap(dive))

local function through_gsub() return ("a"):gsub("a", through_gsub) end
local function through_sort() table.sort({1, 2}, through_sort) end
local function through_resume() return coroutine.wrap(through_resume)() end
local recursive = setmetatable({}, {__index = function(t, k) return t[k] + 1 end, __tostring = tostring})
for _, f in ipairs{through_gsub, through_sort, through_resume, function() return recursive.x end,
                   function() return tostring(recursive) end} do
  fails("stack overflow", f)
end
equal(xpcall(dive, dive), false)
