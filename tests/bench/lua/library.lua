-- Times the standard library function by function: `library.lua [TEXT]` runs the cases whose name
-- contains TEXT, and prints each name with the nanoseconds that one call takes.
local time = require "timing"

local function array(n, make)
  local a = {}
  for i = 1, n do a[i] = make(i) end
  return a
end
local function scrambled(i) return i * 48271 % 65537 end

local inputs = {}
for size, n in pairs{small = 6, large = 5000} do
  local words = array(n, function(i) return "word" .. scrambled(i) end)
  local map = {}
  for i, word in ipairs(words) do map[word] = i end
  local path = os.tmpname()
  assert(io.open(path, "w")):write(table.concat(array(n, scrambled), "\n")):close()
  inputs[size] = {
    n = n, words = words, map = map, path = path, text = table.concat(words, " ") .. " key=42",
    wide = ("a\u{e9}\u{20ac}"):rep(n), ints = array(n, scrambled),
    floats = array(n, function(i) return scrambled(i) / 7 end),
    source = ("x = {a = 1, 'b'} if x.a > 2 then y = x[1] .. 'c' end\n"):rep(n // 5),
  }
end

local SETUP = [[
  local input, count = ...
  local n, words, map, text, wide = input.n, input.words, input.map, input.text, input.wide
  local ints, floats, source, path = input.ints, input.floats, input.source, input.path
  local string, table, math, utf8, coroutine = string, table, math, utf8, coroutine
  local function copy(a) return table.move(a, 1, n, 1, {}) end
  local function greater(a, b) return a > b end
  local function nothing() end
  local function forever() while true do coroutine.yield(1) end end
  local list, meta, packed = copy(ints), {}, string.pack("<i4dz", 1, 2.5, "text")
  local wrapped, thread = coroutine.wrap(forever), coroutine.create(forever)
  local sink <close> = assert(io.open("/dev/null", "w"))
  local file <close> = assert(io.open(path))
  local r
]]

local SIZED = [[
string.find plain       r = text:find("key", 1, true)
string.find pattern     r = text:find("%a+=%d+")
string.match trim       r = text:match("^%s*(.-)%s*$")
string.match lazy       r = text:match("(.-)=(.*)")
string.gmatch           for word in text:gmatch("%S+") do r = word end
string.gsub text        r = text:gsub("%s+", "_")
string.gsub captures    r = text:gsub("(%a+)(%d+)", "%2%1")
string.gsub table       r = text:gsub("%w+", map)
string.gsub function    r = text:gsub("%d+", nothing)
string.gsub miss        r = text:gsub("[<>&]", "?")
string.sub              r = text:sub(2, -2)
string.upper            r = text:upper()
string.reverse          r = text:reverse()
string.rep              r = ("ab"):rep(n, ",")
string.byte             r = text:byte(1, n)
string.format %s        r = ("<%s>"):format(text)
string.format %q        r = ("%q"):format(text)
table.concat strings    r = table.concat(words, ",")
table.concat integers   r = table.concat(ints, ",")
table.insert end        r = {} for j = 1, n do table.insert(r, j) end
table.insert front      table.insert(list, 1, i) table.remove(list, 1)
table.move              table.move(words, 1, n, 1, list)
table.unpack            r = table.unpack(ints)
table.pack              r = table.pack(table.unpack(words))
table.sort integers     table.sort(copy(ints))
table.sort floats       table.sort(copy(floats))
table.sort strings      table.sort(copy(words))
table.sort function     table.sort(copy(ints), greater)
pairs                   for _, v in pairs(map) do r = v end
ipairs                  for _, v in ipairs(words) do r = v end
next                    r = next(map) while r do r = next(map, r) end
utf8.len                r = utf8.len(wide)
utf8.codes              for _, c in utf8.codes(wide) do r = c end
utf8.codepoint          r = utf8.codepoint(wide, 1, -1)
utf8.offset             r = utf8.offset(wide, n)
load                    r = load(source)
file:write              sink:write(text)
file:lines              file:seek("set") for line in file:lines() do r = line end
file:read all           file:seek("set") r = file:read("a")
file:read numbers       file:seek("set") for _ = 1, n do r = file:read("n") end
]]

local SINGLE = [[
string.byte one         r = text:byte(i & 15)
string.sub one          r = text:sub(i & 15, i & 15)
string.char             r = string.char(65 + (i & 15), 66)
string.len              r = text:len()
string.format %d        r = ("%d of %5d"):format(i, n)
string.format %x        r = ("%08x"):format(i)
string.format %f        r = ("%.2f"):format(i / 7)
string.format %g        r = ("%.17g"):format(i / 7)
string.pack             r = string.pack("<i4dz", i, 2.5, "text")
string.unpack           r = string.unpack("<i4dz", packed)
utf8.char               r = utf8.char(i & 0xfff)
table.remove end        list[n + 1] = i r = table.remove(list)
tostring integer        r = tostring(i)
tostring float          r = tostring(i / 7)
tostring table          r = tostring(meta)
tonumber integer        r = tonumber("12345")
tonumber float          r = tonumber("123.45")
tonumber base           r = tonumber("ff", 16)
type                    r = type(i)
select                  r = select(2, i, n, i)
assert                  r = assert(i, "message")
rawget                  r = rawget(map, "key")
rawset                  rawset(meta, "key", i)
rawequal                r = rawequal(i, n)
setmetatable            r = setmetatable({}, meta)
getmetatable            r = getmetatable(text)
pcall                   r = pcall(nothing)
error                   r = pcall(error, "message")
math.floor              r = math.floor(i / 7)
math.abs                r = math.abs(i)
math.max                r = math.max(i, n)
math.sqrt               r = math.sqrt(i)
math.sin                r = math.sin(i & 255)
math.fmod               r = math.fmod(i, 7)
math.random             r = math.random(100)
math.type               r = math.type(i)
coroutine.wrap switch   r = wrapped()
coroutine.resume        r = coroutine.resume(thread)
coroutine.create        r = coroutine.wrap(nothing)()
file:write numbers      sink:write(i, " ", i / 8, "\n")
io.open                 io.open(path):close()
os.time                 r = os.time()
os.clock                r = os.clock()
os.date                 r = os.date("!%Y-%m-%d", i)
debug.getinfo           r = debug.getinfo(1, "Sl")
debug.traceback         r = debug.traceback("message")
]]

local function measure(name, body, input) time(name, SETUP, body, input) end

local ROW = "([^\n]-)  +([^\n]+)"
for name, body in SIZED:gmatch(ROW) do
  measure(name .. ", small", body, inputs.small)
  measure(name .. ", large", body, inputs.large)
end
for name, body in SINGLE:gmatch(ROW) do measure(name, body, inputs.small) end
os.remove(inputs.small.path)
os.remove(inputs.large.path)
