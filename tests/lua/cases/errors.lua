-- Raising and catching, the wording of messages, load, and the debug library.
local check = require "check"
local equal, values, fails = check.equal, check.values, check.fails

values(pcall(error))(false, nil)
values(pcall(function() error({code = {1}}) end))(false, {code = {1}})
values(pcall(load("\nerror('here')", "=chunk")))(false, "chunk:2: here")
values(pcall(load("local function f() error('up', 2) end\n\nf()", "@file.lua")))(false, "file.lua:3: up")
values(xpcall(error, function(e) return {e} end, "x"))(false, {"x"})
values(assert(1, nil, 3))(1, nil, 3)
fails("assertion failed!", assert, false)
equal(xpcall(error, error), false)

for source, message in pairs{
  ["return nothing.x"] = "attempt to index a nil value (global 'nothing')",
  ["local t = {} t.a.b = 1"] = "attempt to index a nil value (field 'a')",
  ["local t = {} t:go()"] = "attempt to call a nil value (method 'go')",
  ["local n return n + 1"] = "attempt to perform arithmetic on a nil value (local 'n')",
  ["local u = {} return (function() return u .. 'x' end)()"] = "concatenate a table value (upvalue 'u')",
  ["return {} < {}"] = "attempt to compare two table values",
  ["math.sin(io.stdin)"] = "bad argument #1 to 'sin' (number expected, got FILE*)",
  ["x = = 1"] = "unexpected symbol near '='",
  ["if x then"] = "'end' expected near <eof>",
  ["x = 'a\\qb'"] = "invalid escape sequence",
  ["x = 1e"] = "malformed number near '1e'",
  ["x = [[a"] = "unfinished long string",
  ["break"] = "break outside",
} do fails(message, source) end

local pieces, next_piece = {"return ", "x", " + 1"}, 0
equal(load(function() check.stir() next_piece = next_piece + 1 return pieces[next_piece] end,
           "pieces", "t", {x = 2})(), 3)
assert(select(2, load(function() error("no more", 0) end)):find("^no more"))
assert(select(2, load("return 1", "text", "b")):find("attempt to load a text chunk"))

local function inspected(first, ...)
  local second = first * 2
  equal(debug.setlocal(1, 2, "changed"), "second")
  values(debug.getlocal(1, 1))("first", first)
  return second, debug.getinfo(1, "nSlu"), check
end
local changed, info = inspected(4)
equal({changed, info.name, info.what, info.nparams, info.isvararg, info.currentline - info.linedefined},
      {"changed", "inspected", "Lua", 1, true, 4})
values(debug.getinfo(print).what, debug.getinfo(100), debug.getlocal(inspected, 1))("C", nil, "first")
fails("invalid option", debug.getinfo, 1, "X")

local one, two = 1, 2
local function get_one() return one end
local function get_two() return two end
values(debug.setupvalue(get_one, 1, 5), one, debug.getupvalue(get_two, 1))("one", 5, "two", 2)
assert(debug.upvalueid(get_one, 1) ~= debug.upvalueid(get_two, 1))
debug.upvaluejoin(get_one, 1, get_two, 1)
values(get_one(), debug.upvalueid(get_one, 1) == debug.upvalueid(get_two, 1))(2, true)

local _, trace = xpcall(load("local function inner() error('x') end\ninner()", "=t"), debug.traceback)
assert(trace:find("^t:1: x\nstack traceback:\n\t%[C%]: in function 'error'\n\tt:1: in local 'inner'\n" ..
                  "\tt:2: in main chunk\n"), trace)
