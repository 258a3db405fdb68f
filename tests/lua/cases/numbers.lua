-- Integer and float arithmetic, conversions, and the math library.
local check = require "check"
local equal, values, fails = check.equal, check.values, check.fails
local max, min = math.maxinteger, math.mininteger

-- Each operation is tried on constants, which may be folded, and on variables.
local function operation(a, op, b, expected)
  equal(load(("return (%q) %s (%q)"):format(a, op, b))(), expected)
  equal(load(("local a, b = ... return a %s b"):format(op))(a, b), expected)
  equal(load(("local a = ... return a %s (%q)"):format(op, b))(a), expected)
  equal(load(("local b = ... return (%q) %s b"):format(a, op))(b), expected)
end
for _, row in ipairs{
  {max, "+", 1, min}, {min, "-", 1, max}, {max, "*", 2, -2}, {1, "+", 1.0, 2.0}, {7, "/", 2, 3.5},
  {7, "//", 2, 3}, {-7, "//", 2, -4}, {7, "//", -2, -4}, {min, "//", -1, min}, {7.0, "//", 2, 3.0},
  {-7, "%", 3, 2}, {7, "%", -3, -2}, {min, "%", -1, 0}, {5.5, "%", -2, -0.5}, {2, "^", 10, 1024.0},
  {1, "%", math.huge, 1.0}, {-1, "%", math.huge, math.huge}, {1, "//", 0.0, math.huge},
  {1, "<<", 63, min}, {1, "<<", 64, 0}, {-1, ">>", 1, max}, {8, "<<", -2, 2}, {1, ">>", min, 0},
  {6.0, "&", 3, 2}, {6, "|", 3, 7}, {6, "~", 3, 5}, {"10", "+", 1, 11}, {"0x10", "*", "1.5", 24.0},
  {max, "<", max + 0.0, true}, {max, "==", max + 0.0, false}, {min, "==", min + 0.0, true},
  {(1 << 53) + 1, ">", 2.0 ^ 53, true}, {0 / 0, "<", 1, false}, {0 / 0, ">=", 1, false},
  {1, "..", 2, "12"}, {1.5, "..", "", "1.5"},
} do operation(table.unpack(row)) end
fails("attempt to divide by zero", "return 1 // 0")
fails("attempt to perform 'n%0'", "return 1 % 0")
fails("number has no integer representation", "return 1.5 | 1")
fails("attempt to add a 'string' with a 'number'", "return 'a' + 1")

for text, expected in pairs{
  ["12"] = 12, [" 0x1F "] = 31, ["1e2"] = 100.0, [".5"] = 0.5, ["0x.8p1"] = 1.0, ["-7"] = -7,
  ["9223372036854775808"] = 2.0 ^ 63, ["0xffffffffffffffff"] = -1,
} do equal(tonumber(text), expected) end
for _, text in ipairs{"", " ", "1e", "0x", "inf", "nan", "1 2", "1\0"} do values(tonumber(text))(nil) end
equal({tonumber("zz", 36), tonumber(" -101 ", 2), tonumber("8", 8)}, {1295, -5})
fails("base out of range", tonumber, "1", 37)
equal({tostring(1e15), tostring(1e100), tostring(-0.0), tostring(0.1), tostring(min), tostring(3.0)},
      {"1e+15", "1e+100", "-0.0", "0.1", "-9223372036854775808", "3.0"})

equal({math.floor(-1.5), math.ceil(-1.5), math.floor(1e100), math.floor("3.7")}, {-2, -1, 1e100, 3})
equal({math.abs(min), math.abs(-2.0), math.max(1, 2.5, 2), math.min(3, 1, 2)}, {min, 2.0, 2.5, 1})
equal({math.fmod(-7, 3), math.fmod(min, -1), math.fmod(7.5, 2)}, {-1, 0, 1.5})
fails("zero", math.fmod, 1, 0)
values(math.modf(-3.25))(-3, -0.25)
values(math.modf(math.huge))(math.huge, 0.0)
values(math.tointeger(3.0), math.tointeger(3.5), math.type(1), math.type("1"))(3, nil, "integer", nil)
equal({math.log(8, 2), math.log(1000, 10), math.exp(0), math.sqrt(9), math.atan(0, -1)},
      {3.0, 3.0, 1.0, 3.0, math.pi})
equal({math.ult(1, -1), math.deg(math.pi), math.rad(180)}, {true, 180.0, math.pi})
fails("value expected", math.max)

values(math.randomseed(42))(42, 0)
local first = {math.random(0), math.random(10), math.random()}
math.randomseed(42)
equal({math.random(0), math.random(10), math.random()}, first)
local seen = {}
for _ = 1, 300 do seen[math.random(-2, 2)] = true end
equal(seen, {[-2] = true, [-1] = true, [0] = true, true, true})
equal(math.type(math.random(min, max)), "integer")
fails("interval is empty", math.random, 2, 1)
