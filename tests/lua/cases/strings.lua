-- The string library apart from patterns, and the utf8 library.
local check = require "check"
local equal, values, fails = check.equal, check.values, check.fails

local s = "hello"
values(s:sub(2, -2), s:sub(-100, 2), s:sub(4, 100), s:sub(3, 2), s:sub(math.mininteger))(
  "ell", "he", "lo", "", "hello")
values(s:byte(-2, -1))(108, 111)
values(s:byte(9))()
values(s:upper(), ("MiX\0"):lower(), s:reverse(), s:len(), string.len(123))(
  "HELLO", "mix\0", "olleh", 5, 3)
values(string.char(), string.char(0, 255), ("ab"):rep(3, "-"), ("x"):rep(-1), (""):rep(1e8))(
  "", "\0\255", "ab-ab-ab", "", "")
fails("value out of range", string.char, 256)
fails("resulting string too large", string.rep, "ab", math.maxinteger)
fails("bad argument #1 to 'rep'", function() return s:rep({}) end)

-- An accumulator's earlier values never change.
local text, snapshots = "", {}
for i = 1, 300 do
  text = text .. i % 10
  snapshots[i] = text
end
for i = 1, 300, 37 do equal(snapshots[i] .. "!", text:sub(1, i) .. "!") end

for _, row in ipairs{
  {"%d %5d %-5d| %05d %+d", "1    -2 3    | -0004 +5", 1, -2, 3, -4, 5.0},
  {"%x %X %#o %.3d %i", "ffffffffffffffff FF 010 007 9", -1, 255, 8, 7, "9"},
  {"%.2f %.0f %.0f %8.3f %f", "0.12 2 4   -1.000 100000000000000000000.000000", .125, 2.5, 3.5, -1, 1e20},
  {"%.1f %.3f %.2f %05.1f", "-0.0 0.000 1.00 002.5", -0.01, 1e-300, 0.999, 2.5},
  {"%g %e %a %.3g", "1e+20 1.500000e+00 0x1p-1 0.333", 1e20, 1.5, 0.5, 1 / 3},
  {"%s %5s %-5s| %.2s %c %%", "nil  true 1.5  | ab A %", nil, true, 1.5, "abc", 65},
  {"%q %q %q", '"a\\\n\\0001\\"\\13" 0x8000000000000000 0x1.8p+0', 'a\n\0001"\r', math.mininteger, 1.5},
  {"%q %q %q", "1e9999 (0/0) false", math.huge, 0 / 0, false},
} do equal(string.format(row[1], table.unpack(row, 3, 8)), row[2]) end
fails("bad argument #2 to 'format' (no value)", function() return string.format("%d") end)
fails("no integer representation", string.format, "%d", 1.5)
fails("invalid conversion", string.format, "%y", 1)
fails("invalid conversion", string.format, "%100d", 1)
fails("cannot have modifiers", string.format, "%5q", 1)
fails("no literal form", string.format, "%q", {})
local noisy = setmetatable({}, {__tostring = function() check.stir() return ("%d"):format(7) end})
equal(("<%s" .. ("-"):rep(50) .. "%s>"):format(noisy, noisy), "<7" .. ("-"):rep(50) .. "7>")

for _, row in ipairs{
  {"<i2>i2", "\254\255\255\254", -2, -2}, {"<I3", "\1\2\3", 0x030201}, {"<i9", ("\255"):rep(9), -1},
  {"z s1", "ab\0\2cd", "ab", "cd"}, {"<!4 b i4", "\1\0\0\0\2\0\0\0", 1, 2}, {">f", "\63\192\0\0", 1.5},
  {"!8 B Xi8", "\9\0\0\0\0\0\0\0", 9}, {"c2 x", "ab\0", "ab"}, {">d", "\192" .. ("\0"):rep(7), -2.0},
} do
  equal(string.pack(row[1], table.unpack(row, 3)), row[2])
  row[#row + 1] = #row[2] + 1
  values(string.unpack(row[1], row[2]))(table.unpack(row, 3))
end
equal(string.packsize("!8 b d h"), 18)
fails("overflow", string.pack, "b", 128)
fails("out of limits", string.pack, "i17", 1)
fails("too short", string.unpack, "s1", "\5ab")
fails("unfinished string", string.unpack, "z", "ab")
fails("does not fit", string.unpack, "<i9", ("\1"):rep(9))
fails("variable-length", string.packsize, "z")

local mixed = "a\u{e9}\u{20ac}\u{1f600}"
equal(utf8.char(97, 0xe9, 0x20ac, 0x1f600), mixed)
values(utf8.len(mixed), utf8.offset(mixed, 3), utf8.offset(mixed, -1), utf8.offset(mixed, 0, 5))(4, 4, 7, 4)
values(utf8.codepoint(mixed, 1, -1))(97, 0xe9, 0x20ac, 0x1f600)
values(utf8.len("abcdefghij\xff"))(nil, 11)
values(utf8.len("\xc0\x80"))(nil, 1)
values(utf8.len("\u{d800}"), utf8.len("\u{7fffffff}", 1, -1, true))(nil, 1)
for n = 1, 122 do
  local expected = ({1, 2, 4, 7})[(n - 1) % 4 + 1] + (n - 1) // 4 * 10
  equal(utf8.offset(mixed:rep(30), n), n <= 121 and expected or nil)
end
local positions = {}
for at, code in utf8.codes(mixed) do positions[at] = code end
equal(positions, {97, 0xe9, [4] = 0x20ac, [7] = 0x1f600})
fails("invalid UTF-8 code", utf8.codepoint, "\xe2\x82")
fails("continuation byte", utf8.offset, mixed, 1, 3)
