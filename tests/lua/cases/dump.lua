-- string.dump, and loading binary chunks.
local check = require "check"

local function from_hex(text)
  return (text:gsub("%s*(%x%x)%s*", function(byte) return string.char(tonumber(byte, 16)) end))
end

-- Chunks of format 1, which must load for ever: never make these again. Both are this method, on
-- line 10 of stored.lua. `shared` is an upvalue, and the six names after `self` are constants.
--
--   function object:method(x) -- comment
--     shared = x
--     return self, none, no, yes, count, half, word, 0x10, [[a
--   b]], debug.getinfo(1, "l").currentline
--   end
local stored = from_hex [[
  1b4c75614e65617001f0000000d43807d68c9edc01020b0000004073746f7265642e6c75610a0000000a000000020000
  0006000000736861726564040000005f454e5606000000040000006e6f6e6500020000006e6f01030000007965730205
  000000636f756e7403fdffffffffffffff0400000068616c6604000000000000e03f04000000776f7264050100000077
  287829200a20736861726564203d20780a2072657475726e2073656c662c206e6f6e652c206e6f2c207965732c20636f
  756e742c2068616c662c20776f72642c20307831302c205b5b610a625d5d2c2064656275672e676574696e666f28312c
  20226c22292e63757272656e746c696e650a656e64
]]
local stored_stripped = from_hex [[
  1b4c75614e65617001e5000000d3f071b19d64d88b03000000000a0000000a0000000200000006000000736861726564
  040000005f454e5606000000040000006e6f6e6500020000006e6f01030000007965730205000000636f756e7403fdff
  ffffffffffff0400000068616c6604000000000000e03f04000000776f7264050100000077287829200a207368617265
  64203d20780a2072657475726e2073656c662c206e6f6e652c206e6f2c207965732c20636f756e742c2068616c662c20
  776f72642c20307831302c205b5b610a625d5d2c2064656275672e676574696e666f28312c20226c22292e6375727265
  6e746c696e650a656e64
]]

local function try_stored(chunk, source, line, upvalue)
  local method = assert(load(chunk, "chunk", "b"))
  debug.setupvalue(method, 2, _ENV)
  check.values(method("me", 7))("me", nil, false, true, -3, 0.5, "w", 16, "a\nb", line)
  check.values(debug.getupvalue(method, 1))(upvalue, 7)
  local info = debug.getinfo(method, "S")
  check.values(info.source, info.linedefined, info.lastlinedefined)(source, 10, 14)
  return method
end
try_stored(string.dump(try_stored(stored, "@stored.lua", 13, "shared")), "@stored.lua", 13, "shared")
try_stored(stored_stripped, "=?", -1, "(no name)")

-- Each way in which a chunk is refused.
check.fails("made by another implementation", "\27LuaT\0\25\147\r\n\26\n")
check.fails("not a binary chunk", "\27[0m")
check.fails("made by a later neap-lua", stored:sub(1, 8) .. "\255" .. stored:sub(10))
check.values(load(stored, "chunk", "t"))(nil, "attempt to load a binary chunk (mode is 't')")
for i = 1, #stored - 1 do
  check.fails("truncated chunk", stored:sub(1, i))
  check.fails("bad binary format",
    stored:sub(1, i) .. string.char(stored:byte(i + 1) ~ 1) .. stored:sub(i + 2))
end
check.fails("unable to dump", string.dump, print)

local function dump(code, strip) return string.dump(assert(load(code, "=code")), strip) end

-- Comments, spacing and the spelling of a constant leave no trace.
for _, alike in ipairs {
  {"'a'", '"a"', "[[a]]", "[==[a]==]", "'\\97'", "'\\x61'", "'\\u{61}'"},
  {"255", "0xff", "0XFF", "0255"},
  {"0.5", ".5", "5e-1", "0x.8", "0.500"},
  {"0.0", "0e9", "0x0p3"},
  {"1e999", "2e999"},
  {"x+f(1,2)", "x + f ( 1, 2 ) -- secret", "x --[[ secret ]] +\tf(1, 2)"},
  {"x\n+y", "x  \r\n  + y", "x -- secret\n+ y\n"},
} do
  for _, spelling in ipairs(alike) do
    check.equal(dump("return " .. spelling), dump("return " .. alike[1]))
    check.equal(dump("return " .. spelling, true), dump("return " .. alike[1], true))
  end
end
assert(dump "return 1" ~= dump "return 1.0")

-- Every constant comes back as it was, and no two tokens run together.
local bytes = {}
for byte = 0, 255 do bytes[#bytes + 1] = "\\" .. byte end
for _, code in ipairs {
  "'" .. table.concat(bytes) .. "', '', [[\r\n\\n\r\n\"]], 'a\\z  \n b', 'a\\\nb'",
  "0, 9223372036854775807, 9223372036854775808, 0x8000000000000000, 0xffffffffffffffff",
  "2 ^ 0xffffffffffffffff, 0.0, 1 / -0.0, 0.1, 1e15, 2^53, 1e999, 3.141592653589793",
  "5e-324, 2.2250738585072009e-308, 2.2250738585072014e-308, 1.7976931348623157e308",
  "1 .. 2, 1.5 .. 'x', - -1, 1 < 2, ~ ~1, ({a = 1})[ [[a]] ], #'ab' // 1, ...",
} do
  local expected = table.pack(load("return " .. code)(1))
  check.equal(table.pack(load(dump("return " .. code))(1)), expected)
  check.equal(dump(dump("return " .. code)), dump("return " .. code))
end
for _ = 1, check.size(2000, 50) do
  local number = math.abs(string.unpack("d", string.pack("j", math.random(0))))
  if number == number then check.equal(load(dump(("return %q"):format(number)))(), number) end
end

-- Lines stay where they were.
check.fails("code:6: here", dump "local s = [[\r\n\r\n]] --[[\n]] .. 'a\\\nb'\n\rerror 'here'")
