-- Writes a random program of hot loops for a seed. It aims at what a trace compiler can get wrong:
-- aliased arrays, objects and strings, values that change type, objects that seldom escape, and
-- branches, errors and yields that come only now and then.

local PRELUDE = [[
local sum = 0
local function see(v, depth)
  local code = #type(v)
  if math.type(v) == "integer" then code = v
  elseif math.type(v) == "float" then
    code = v ~= v and 7 or string.unpack("<i8", string.pack("<d", v)) ~ 1
  elseif type(v) == "string" then
    for i = 1, #v, 1 + #v // 40 do code = code * 131 + v:byte(i) end
    code = code + #v
  elseif type(v) == "table" and (depth or 0) < 2 then
    for key, value in next, v do see(key, 2) see(value, (depth or 0) + 1) end
  elseif v == true then code = 99 end
  sum = sum * 1000003 + code
end
local Point = {}
Point.__index = Point
local function point(x, y) return setmetatable({x = x, y = y}, Point) end
function Point.__add(p, q) return point(p.x + q.x, p.y - q.y) end
function Point.__lt(p, q) return p.x < q.x end
function Point.__eq(p, q) return p.x == q.x end
function Point.__len(p) return p.x end
function Point.__call(p, n) return p.x + n end
function Point:bump(n) self.x = self.x + n return self end
local function pick(c, x, y) if c then return x end return y end
local function two(x, y) return y, x end
local function count(...) return select("#", ...), ... end
local function relay(...) return count(...) end
local function fall(n, total) if n <= 0 then return total end return fall(n - 1, total + n) end
local function tree(n) if n < 2 then return n end return tree(n - 1) + tree(n - 2) end
local function risky(n) if n % 11 == 0 then error(n) end return n, {n} end
local u, w = 1, 2
local function touch(n) u, w = w + n, u return u end
local proxy = setmetatable({}, {
  __index = function(_, key) return key + u end,
  __newindex = function(_, key, value) w = w + key ~ value end,
})
local function upto(n) local at = 0 return function() at = at + 1 if at <= n then return at end end end
]]

local LOCALS = [[
local i, j, k, f, g = 1, 7, -3, 0.5, 3.25
local a, b, h, z, m, l = {}, {}, {}, {}, {}, {}
for n = 1, 24 do a[n], b[n], h[n], z[n] = n, n << 33, n / 4, n % 3 == 0 end
local p, q, o = point(1, 2), point(3, 4), {}
local s, t, x, y = "", "some text to scan, and more of it", nil, false
local c = function() return 0 end
]]

-- Each capital letter after a $ is replaced by something of that kind.
local GRAMMAR = {
  I = {leaves = 12, "i", "j", "k", "n", "u", "p.x", "q.y", "#s", "#l", "$K", "$K", "i",
    "($I + $I)", "($I - $I)", "($I * $I)", "($I & $I)", "($I | $I)", "($I ~ $I)", "(~$I)", "(- $I)",
    "($I % $D)", "($I // $D)", "($I << ($I % 80 - 8))", "($I >> $D)", "$A[$N]", "$A[$N]",
    "pick($B, $I, $I)", "touch($I)", "math.max($I, $I)", "math.min($I, $I, $I)", "math.abs($I)",
    "t:byte($N)", "(m[$Y] or 0)", "#$P", "($P)($I)", "($P).y", "proxy[$I]", "c()", "fall($I % 5, $I)",
    "tree($I % 6)", "(count($V, $V))", "(select(3, relay($I, $I)))", "($B and $I or $I)", "#$S",
    "math.floor($I % 1000 / 7)", "utf8.len(t)", "utf8.codepoint(t, $N)", "math.random($N)",
    "math.fmod($I, $D)"},
  K = {"0", "1", "2", "3", "-1", "100", "0x7fffffff", "0x80000000", "math.mininteger", "(1 << 40)"},
  D = {"1", "2", "3", "7", "10", "64", "1000003", "($I % 9 + 1)", "($I % 9 * 2 - 5)"},
  N = {"1", "2", "(n % 24 + 1)", "(n % 23 + 2)", "(n % 23 + 1)", "($I % 24 + 1)"},
  F = {leaves = 5, "f", "g", "0.25", "-0.0", "1e308", "($F + $F)", "($F * $F)", "($F - $I)", "($I / $I)",
    "($F / 4)", "($F // 3)", "($F % 2.5)", "($F ^ 2)", "(- $F)", "h[$N]", "math.sqrt($F)",
    "math.abs($F)", "math.sin($F)", "math.max($F, $F)", "pick($B, $F, $I)"},
  B = {leaves = 5, "(n % 2 == 0)", "(n % 7 == 3)", "(n > 40)", "(n == 70)", "y", "z[$N]", "($I < $I)",
    "($F <= $F)", "($F > $I)", "($V == $V)", "($V ~= nil)", "(not $V)", "($P < $P)", "($P == $P)",
    "($S == 'e')", "($S < $S)", "(type($V) == 'number')", "($B and $B)", "($B or $B)", "($F == 3)"},
  S = {leaves = 3, "t", "'e'", "'a longer constant'", "t:sub($N, $N)", "t:sub($I % 70 - 35)",
    "string.char($I & 255)", "tostring($I)", "($S .. $I)", "($S):upper()", "type($V)", "s:sub(-3)",
    "('%d'):format($I)"},
  P = {leaves = 2, "p", "q", "point($I, $I)", "($P + $P)", "($P):bump($I)", "pick($B, $P, $P)"},
  A = {"a", "a", "b"},
  Y = {"$N", "$I", "$S", "'x'", "p", "($N + 0.5)", "($N * 1.0)"},
  V = {leaves = 5, "x", "y", "nil", "o.v", "o.w", "$I", "$F", "$B", "$S", "$P", "{$V}", "{v = $V}",
    "l[$N]", "l[#l]", "(two($V, $V))"},
  T = {leaves = 44, "i = $I", "j = $I", "k = $I", "f = $F", "g = $F", "x = $V", "y = $B", "p = $P", "q = $P",
    "i, j, k = j, k, i", "x, y = y, x", "p, q = q, p", "a, b = b, a", "f, g = two(f, g)", "u = $I",
    "$A[$N] = $I", "a[$N] = a[$N] + 1", "a[1], b[2] = b[2], a[1]", "a[#a + 1] = $I", "h[$N] = $F",
    "z[$N] = $B", "p.x = $I", "q.y = $I", "o.v = $V", "o.w = $V", "x = o.v", "o = {v = o.w}", "o = {}",
    "m[$Y] = $I", "m[$Y] = nil", "l[#l + 1] = $V", "table.insert(l, $I)", "x = table.remove(l)",
    "s = s .. $S", "s = s .. t .. $I", "s = s .. 'x' i = i + a[n % 25 + 1 - n % 25 // 24]", "x = s",
    "see($V)", "proxy[$I] = $I", "x, y = pcall(risky, $I)", "x = $I + 0.5 * (n // 50)",
    "do local v = $I c = function() v = v + 1 return v end end", "i, x, y = count($V, $V)",
    "l = {relay($V, $V)}",
    "if $B then $T end", "if $B then $T $T else $T end", "if n % 13 == 5 then $T end",
    "if n == 66 then b = a end", "if n % 31 == 0 then coroutine.yield($V) end",
    "if n == 88 and $B then x = x.missing.field end",
    "do local r = $P $T if $B then q = r end i = i + r.x end",
    "do local r = {v = $V, $I, $I} r.w = r $T if n % 17 == 0 then o = r end j = r[2] end",
    "for e = 1, $I % 4 do $T i = i + e end", "for e = 9, $I % 9, -2 do $T k = k ~ e end",
    "for e = 0.5, 2 do f = f + e end", "for _, e in ipairs({$I, $I}) do $T j = j + e end",
    "for key, e in pairs(o) do see(key) x = e end", "for _, e in pairs(z) do y = e ~= y end",
    "for e in upto($I % 3) do $T k = k + e end",
    "do local e = 0 repeat e = e + 1 $T until e > 2 or $B end"},
}

local function expand(kind, depth)
  local choices = GRAMMAR[kind]
  local choice = choices[math.random(depth <= 0 and choices.leaves or #choices)]
  if kind == "T" then choice = choice .. ";" end
  return (choice:gsub("%$(%u)", function(inner)
    return expand(inner, kind == "T" and inner ~= "T" and math.random(0, 2) or depth - 1)
  end))
end

local LOOPS = {
  {"for n = 1, 150 do", "end"},
  {"local n = 0 while n < 150 do n = n + 1", "end"},
  {"local function body(n)", "if n < 150 then return body(n + 1) end end body(1)"},
  {"local function body(n)", "end for n = 1, 150 do body(n) end"},
}

return function(seed)
  math.randomseed(seed)
  local lines = {PRELUDE, "math.randomseed(1)"}
  for _ = 1, 12 do
    local loop = LOOPS[math.random(2) == 1 and 1 or math.random(#LOOPS)]
    lines[#lines + 1] = "do local run = coroutine.create(function()\n" .. LOCALS .. loop[1]
    for _ = 1, math.random(1, 8) do lines[#lines + 1] = "  " .. expand("T", 2) end
    lines[#lines + 1] = loop[2] .. [[

for _, v in pairs {i, j, k, f, g, a, b, h, z, m, l, p, q, o, s, x, y, u, w, c()} do see(v) end end)
repeat local ok, v = coroutine.resume(run) see(v) if not ok then print(v) end
until coroutine.status(run) == "dead"
print(sum) end]]
  end
  return table.concat(lines, "\n")
end
