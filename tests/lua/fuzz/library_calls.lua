-- Calls the library's pure functions with random arguments, some of them wrong, and prints each
-- result or message, for comparison with lua5.4. The global SEED chooses the calls.
math.randomseed(SEED or 0)
local random = math.random
local function pick(list) return list[random(#list)] end
local function joined(pieces, most)
  return function()
    local text = ""
    for _ = 1, random(0, most) do text = text .. pick(pieces) end
    return text
  end
end

local function show(value)
  if type(value) == "table" then
    local parts = {}
    for i = -1, 14 do parts[#parts + 1] = rawget(value, i) ~= nil and show(value[i]) or "" end
    return "{" .. table.concat(parts, ",") .. "}"
  end
  return type(value) == "function" and "function" or ("%q"):format(value):gsub("\n", "n") .. ""
end

local function show_all(...)
  local parts = table.pack(...)
  for i = 1, parts.n do parts[i] = show(parts[i]) end
  return table.concat(parts, " ")
end

local make = {}
make.s = joined({"a", "b", "ab", "Z", " ", "1", "(", ")", "-", "\0", "\n", "\255", '"', "%", "]"}, 12)
make.u = joined({"a", "abcdefgh", "\u{e9}", "\u{20ac}", "\u{10ffff}", "\u{d800}", "\u{200000}", "\xc0",
                 "\xe2\x82z", "\xff"}, 6)
make.p = joined({"a", "b", ".", "%a", "%W", "%d", "%s", "[ab]", "[^%a]", "[a-z]", "[]-]", "*", "+", "-",
                 "?", "*", "-", "(.)", "(a*)", "(", ")", "()", "^", "$", "%1", "%b()", "%f[%w]", "%", "["}, 5)
make.r = function()
  return pick{joined({"x", "%0", "%1", "%2", "%%", "%"}, 3)(), string.upper, {a = 1.5, b = false, [1] = "one"}}
end
make.t = joined({"0", "1", "9", "f", "x", "0x", ".", "e", "p", "-", "+", " "}, 6)
make.k = joined({"b", "B", "h", "i", "I3", "i7", "i12", "j", "f", "d", "s1", "z", "c2", "x", "Xh", "X", "<", ">",
                 "!4", "!", " ", "i0", "y"}, 4)
make.i = function() return random(-4, 9) end
make.I = function()
  return pick{random(0), random(0) >> random(63), random(-300, 300), math.mininteger, math.maxinteger, 0}
end
make.f = function()
  return pick{random() * 10 ^ random(-25, 25), -random(), random(-999, 999) / 8, random(9999) / 1000, 0.0, -0.0,
              1 / 0, -1 / 0, 2.0 ^ 63, 2.0 ^ random(-80, 80)}
end
make.n = function() return make[pick{"i", "I", "f"}]() end
make.b = function() return random(2) == 1 end
make.v = function() return make[pick{"i", "I", "f", "s", "b"}]() end
make.a = function()
  local array, element = {}, make[pick{"i", "I", "s", "f", "v"}]
  for i = 1, random(0, 8) do array[i] = element() end
  return array
end
local function conversion(letters)
  local flags = joined({"-", "+", " ", "#", "0"}, 2)
  return function()
    return "<%" .. flags() .. pick{"", "", random(30)} .. pick{"", ".", "." .. random(0, 22)} .. pick(letters)
  end
end
make.D = conversion{"d", "i", "u", "x", "X", "o", "c"}
make.F = conversion{"f", "f", "f", "g", "e", "a", "F"}
make.S = conversion{"s", "q", "y"}

-- Each function, and a letter of `make` for each of its parameters.
local signatures = {}
for name, parameters in ([[
  string.byte sii  string.char iI  string.find spib  string.find ssi  string.find sp  string.match spi
  string.match sp  string.gsub spr  string.gsub spri  string.lower s  string.upper u  string.reverse s
  string.rep sis  string.sub sii  string.sub sII  string.format DI  string.format Ff  string.format Fn
  string.format Sv  string.pack kiIv  string.pack kvv  string.packsize k  string.unpack ksi
  utf8.char iI  utf8.codepoint uiib  utf8.len uiib  utf8.len u  utf8.offset uii
  table.concat asii  table.concat a  table.insert aiv  table.insert av  table.remove a  table.move aiii
  table.unpack aii  table.pack vv  math.abs n  math.ceil n  math.floor n  math.fmod nn  math.modf n
  math.max nnn  math.min nn  math.tointeger n  math.type v  math.ult II  math.log nn  math.deg n
  math.random II  _G.tonumber t  _G.tonumber ti  _G.tostring n  _G.select ivv  _G.rawequal nn  _G.rawlen v
]]):gmatch("(%S+) (%S+)") do signatures[#signatures + 1] = {name, parameters} end

for _ = 1, os.getenv("NEAP_LUA_TEST_SLOW") and 30 or 3000 do
  local name, parameters = table.unpack(pick(signatures))
  local arguments = {}
  for letter in parameters:gmatch(".") do arguments[#arguments + 1] = make[letter]() end
  -- At most one argument is spoilt, since nothing says which of two is reported.
  local count, spoiling = #arguments, random(12)
  if spoiling == 1 then count = count - 1 end
  if spoiling == 2 then arguments[random(count)] = pick{true, "x", "2", 1.5, 3.0} end
  local call = name .. " " .. show_all(table.unpack(arguments, 1, count))
  local module, key = name:match("(.*)%.(.*)")
  local results = show_all(pcall(_G[module][key], table.unpack(arguments, 1, count)))
  print(call, results:gsub("got no value", "got nil") .. "", show(arguments[1]))
end
