-- Writes a random Lua program for a seed: `generate.lua SEED`, or require it for a function.
--
-- The programs print only what the reference manual defines, so any two correct implementations
-- agree. They never depend on the order of `pairs`, on addresses, on the sign of a NaN, or on the
-- length of a table with holes, and no expression has a side effect that its neighbours can see.
-- Expressions are typed, so that most programs run to their end, and loops share a budget of work.

local PRELUDE = [[
local sum = 0
local function show(v)
  if v ~= v then return "nan" end
  local kind = type(v)
  if kind == "table" or kind == "function" or kind == "thread" then return kind end
  return tostring(v)
end
local function see(v)
  local code
  if math.type(v) == "integer" then code = v
  elseif math.type(v) == "float" then
    code = v ~= v and 7 or string.unpack("<i8", string.pack("<d", v)) ~ 1
  else
    local text = show(v)
    code = #text
    for i = 1, #text, 1 + #text // 16 do code = code * 131 + text:byte(i) end
  end
  sum = (sum ~ (sum >> 29)) * 6364136223846793005 + code
end
local function see_all(...)
  see(select("#", ...))
  for i = 1, select("#", ...) do see((select(i, ...))) end
end
local function see_array(a) see(#a) for i = 1, #a do see(a[i]) end end
local function see_map(m)
  local count, total = 0, 0
  for k, v in pairs(m) do count, total = count + 1, total + v * (#show(k) + 1) end
  see(count) see(total)
end
local function cause(e)
  if type(e) ~= "string" then return e end
  -- Lua 5.4.4 can give an earlier line for an integer division or modulo by zero.
  return e:match("attempt to divide by zero") or e:match("attempt to perform 'n%%+0'")
    or (e:gsub(" %(%a+ '.-'%)", ""))
end
local function toint(x) return x > -1e15 and x < 1e15 and math.floor(x) or 0 end
local function fill(n, f) local a = {} for i = 1, n do a[i] = f(i) end return a end
local Vec = {}
Vec.__index = Vec
local function vec(x, y) return setmetatable({x = x, y = y}, Vec) end
function Vec.__add(a, b) return vec(a.x + b.x, a.y + b.y) end
function Vec.__sub(a, b) return vec(a.x - b.x, a.y - b.y) end
function Vec.__mul(a, k) return vec(a.x * k, a.y * k) end
function Vec.__unm(a) return vec(-a.x, -a.y) end
function Vec.__eq(a, b) return a.x == b.x end
function Vec.__lt(a, b) return a.x < b.x end
function Vec.__le(a, b) return a.x <= b.x end
function Vec.__len(a) return toint(a.x) end
function Vec.__call(a, k) return a.y + k end
function Vec.__concat(a, text) return show(a.x) .. text end
function Vec:dot(other) return self.x * other.x + self.y * other.y end
local Heavy = setmetatable({}, Vec)
for name, method in pairs(Vec) do if name:find("^__") then Heavy[name] = method end end
Heavy.__index = Heavy
local function heavy(x, y) return setmetatable({mass = 2, y = y, x = x}, Heavy) end
local function tree(depth, v)
  if depth <= 0 then return {v = v} end
  return {v = v, left = tree(depth - 1, v + 1), right = tree(depth - 2, v * 2)}
end
local function weigh(t, fuel)
  if not t or fuel == 0 then return 0 end
  return t.v + weigh(t.left, fuel - 1) + weigh(t.right, fuel - 1)
end
local function section(name, body)
  local ok, e = pcall(body)
  print(name, ok, show(cause(e)), sum)
end
]]

local WORK = 12000 -- statements that one section may run, roughly
local LONGEST_ARRAY = 100

local state
local function random(n)
  state = state * 6364136223846793005 + 1442695040888963407
  return (state >> 33) % n + 1
end
local function chance(percent) return random(100) <= percent end
local function pick(list) return list[random(#list)] end

-- Types, and the forms that produce each. <T> is an expression, <$T> a variable, <=T> a variable
-- that may be assigned, <T[]> an array variable and <@> an index into the last array named.
local SCALARS = {"int", "int", "int", "float", "num", "str", "bool", "any"}
local ELEMENTS = {"small", "int", "float", "bool", "num", "any", "str", "vec"}
local SUBTYPES = {
  int = {"small"}, num = {"int", "float"}, any = {"int", "float", "str", "bool", "vec"},
}

local LEAVES = {
  small = {"0", "1", "2", "3", "7", "10", "(-1)", "(-5)", "100", "255"},
  int = {"1", "2", "5", "63", "64", "1000", "65536", "2147483647", "(-2147483648)", "4294967296",
         "9007199254740993", "math.maxinteger", "math.mininteger", "3", "(-3)"},
  float = {"0.0", "(-0.0)", "0.5", "1.0", "(-1.5)", "2.0", "3.25", "0.1", "1e10", "1e308", "1e-300",
           "9007199254740992.0", "9223372036854775808.0", "math.huge", "math.pi"},
  str = {'""', '"a"', '"xy"', '"12"', '"hello world"', '"k=v, n=42"', '"h\\u{e9}\\u{20ac}"',
         '"a string that is too long to be a short string"'},
  bool = {"true", "false"},
  vec = {"vec(1, 2)", "vec(0.5, -1.5)", "heavy(3, 4)"},
  tree = {"tree(2, 1)"},
  map = {"({})", "({a = 1, b = 2})", "({10, 20, k = 3})"},
}

local FORMS = {
  small = {"(<int> & 255)", "(<int> % 1000)", "(<int> % 7 - 3)", "#<str>", "#<$small[]>"},
  int = {
    "(<int> + <int>)", "(<int> + <small>)", "(<int> - <int>)", "(<int> * <int>)", "(- <int>)",
    "(<int> // (<int> | 1))", "(<int> % (<int> | 1))", "(<int> // 3)", "(<int> % -7)",
    "(<int> & <int>)", "(<int> | <int>)", "(<int> ~ <int>)", "(~ <int>)", "(<int> << <small>)",
    "(<int> >> <small>)", "(<int> >> 3)", "toint(<num>)", "math.abs(<int>)", "#<vec>",
    "math.max(<int>, <int>)", "math.min(<int>, <int>)", "(<bool> and <int> or <int>)",
    "(string.byte(<str>, <small>) or 0)", "(<$str>:byte(<int> % (#<same> + 1)) or -1)",
    "(<str>:find(<str>, 1, true) or 0)", "(utf8.len(<str>) or -1)", "(<$map>[<key>] or 0)",
    "(<$int[]>[<small>] or 0)", "select(<int> % 2 + 1, <int>, <int>, 0) * 1", "<$tree>.v",
    "weigh(<tree>, 3)", "(math.tointeger(<num>) or 0)", "<$pure>(<int>, <num>)", "G_int",
  },
  float = {
    "(<float> + <num>)", "(<num> - <float>)", "(<float> * <float>)", "(<num> / <num>)",
    "(- <float>)", "(<int> + 0.5)", "(<float> // 2)", "(<float> % 3)", "(<num> % -2.5)",
    "(<num> ^ 2)", "math.sqrt(math.abs(<num>))", "math.abs(<float>)", "math.sin(<num>)",
    "math.fmod(<float>, 7)", "(<float> * 0.5)",
  },
  num = {
    "(<num> + <num>)", "(<num> - <num>)", "(<num> * <num>)", "(- <num>)", "<$vec>.x", "<vec>.y",
    "(<bool> and <int> or <float>)", "math.max(<num>, <num>)", "math.min(<num>, <num>)",
    "<vec>:dot(<vec>)", "<$vec>(<num>)", "(tonumber(<str>) or 0)", '("10" + <num>)', "(<num> // 2)",
  },
  str = {
    "(<str> .. <str>):sub(1, 60)", "(<str> .. <small>):sub(-50)", "<str>:sub(<small>, <small>)",
    "<str>:upper()", "<str>:reverse()", "string.char(97 + <int> % 26)", "tostring(<int>)",
    "show(<any>)", "type(<any>)", '("%5d|%x"):format(<int>, <int>)', '(<vec> .. "!")',
    '(<str>:match("%a+") or "")', '(<str>:gsub("%d", "#"))', '("ab"):rep(<int> % 5)',
    '(math.type(<num>) or "")',
  },
  bool = {
    "(<int> < <int>)", "(<int> <= <small>)", "(<num> < <num>)", "(<num> >= <num>)", "(not <any>)",
    "(<any> == <any>)", "(<num> ~= <num>)", "(<str> < <str>)", "(<str> == <str>)", "(<int> > 5)",
    "(<bool> and <bool>)", "(<bool> or <bool>)", "(<int> % 2 == 0)", "(<int> % 17 == 3)",
    "(<vec> < <vec>)", "(<vec> == <vec>)", "(<vec> >= <vec>)", "math.ult(<int>, <int>)",
    "(not (<float> < <float>))", "rawequal(<any>, <any>)",
  },
  any = {"(<bool> and <any> or <any>)", "(<any> or <any>)", "(<any> and <any>)"},
  vec = {"vec(<num>, <num>)", "heavy(<int>, <float>)", "(<vec> + <vec>)", "(<vec> - <vec>)",
         "(<vec> * <num>)", "(- <vec>)"},
  tree = {"tree(<int> % 4, <int>)", "({v = <int>, left = <tree>})", "(<$tree>.left or <tree>)",
          "({v = <int>, left = <tree>, right = <tree>})"},
  map = {"({[<key>] = <int>})"},
  -- Lua 5.4.4 miscompiles a bare comparison as the key of an upvalue.
  key = {"(<int> % 20)", '("k" .. <int> % 9)', "<str>:sub(1, 2)", "(<int> % 4 + 0.5)",
         "(<int> % 8 * 1.0)", "rawequal(<bool>, true)"},
}

local SIMPLE_STATEMENTS = {
  "<=int> = <same> + <int>", "<=int> = <same> + 1", "<=int> = <int>", "<=float> = <same> + <num>",
  "<=num> = <same> + <num>", "<=num> = <num>", "<=any> = <any>", "<=bool> = not <same>",
  "<=str> = <str>", "<=vec> = <same> + <vec>", "<=vec> = <vec>", "<=tree> = <tree>",
  "<=tree> = {v = <int>, left = <same>}", "<=tree> = <same>.left or <tree>",
  "if #<=str> < 400 then <same> = <same> .. <str> end",
  "if #<=str> < 400 then <same> = <same> .. string.char(65 + <int> % 26) end",
  "if <bool> then <=num> = <same> * 0.5 end", "if <int> % 61 == 0 then <=any> = <any> end",
}

local EFFECTS = {
  "see(<any>)", "see(<int>)", "see(<num>)", "see(<str>)", "see_all(<any>, nil, <any>)",
  "<$vec>.x = <num>", "<$vec>.y = <same>.y + <num>", "<$vec>.extra = <any>", "see(<$vec>.extra)",
  "<$tree>.right = <tree>", "<$tree>.v = <same>.v + 1", "<$map>[<key>] = <int>",
  "<$map>[<key>] = nil", "see_map(<$map>)", "G_int = G_int + <int>", "G_any = <any>", "see(G_any)",
  "do local k = <key> <$map>[k] = (<same>[k] or 0) + 1 end", "G_tree = <tree>",
  "see(weigh(G_tree, 3))", "<$int[]>[<@>] = <same>[<@>] + 1", "<$small[]>[<@>] = <int>",
  "<$num[]>[<@>] = <same>[<@>] * 1.5", "<$float[]>[<@>] = <same>[<@>] + <num>",
  "<$bool[]>[<@>] = not <same>[<@>]", "see(table.concat(<$small[]>, ',', 1, 1))",
  "see_all(<$effect>(<int>, <any>))", "see_all(pcall(<$effect>, <int>, <any>))",
  "see_all(<$generator>(<any>))",
  "if <int> % 97 == 0 then setmetatable(<$vec>, <bool> and Vec or Heavy) end",
  "if <int> % 211 == 0 then collectgarbage(<bool> and 'step' or 'collect') end",
  'for w in <str>:gmatch("%w+") do see(w) end',
}

local ARRAY_EFFECTS = {
  "<$T[]>[<@>] = <T>", "<$T[]>[<@>] = <T>", "see(<$T[]>[<@>])", "<=T[]> = <$T[]>",
  "if #<$T[]> < ROOM then <same>[#<same> + 1] = <T> end",
  "if #<$T[]> < ROOM then table.insert(<same>, <@>, <T>) end",
  "do local a, i, j = <$T[]>, <@>, <@> a[i], a[j] = a[j], a[i] end",
  "table.move(<$T[]>, 1, #<same> - 1, 2)", "see_all(table.unpack(<$T[]>, 1, 3))",
}

local SHRINKS = {
  "if #<$T[]> > 1 then see(table.remove(<same>)) end",
  "if #<$T[]> > 1 then see(table.remove(<same>, 1)) end",
  "if #<$T[]> > 1 then <same>[#<same>] = nil end",
}

local FAILURES = {
  'error("failed " .. <small>)', "error({<any>})", "error(<int>)", 'error("plain", 0)',
  "see(<$any> + 1)", "see(<$any>.x.y)", "see(<int> // (<int> % 2))", "see(<$num> | 1)",
  "see(<$any> < 1)", "see(#<$any>)", "assert(<bool>)", "see(<int> % (<int> & 1))",
}

-- A scope lists the variables in sight. `work` is how many statements it may still run each time.
local Scope = {}
Scope.__index = Scope

function Scope:child(changes)
  local child = setmetatable({}, Scope)
  for key, value in pairs(self) do child[key] = value end
  child.variables = table.move(self.variables, 1, #self.variables, 1, {})
  child.indent = self.indent .. "  "
  for key, value in pairs(changes or {}) do child[key] = value end
  return child
end

function Scope:line(format, ...)
  self.lines[#self.lines + 1] = self.indent .. format:format(...)
end

function Scope:fresh_name()
  self.lines.names = self.lines.names + 1
  return "v" .. self.lines.names
end

function Scope:declare(type, name, details)
  local variable = details or {}
  variable.type, variable.name, variable.owner = type, name or self:fresh_name(), self.owner
  self.variables[#self.variables + 1] = variable
  return variable.name
end

-- Prefers recent variables, so that a loop's body works on the loop's own state.
function Scope:find(type, to_assign)
  local found = {}
  for _, variable in ipairs(self.variables) do
    local barred = to_assign and (variable.fixed or self.pure and variable.owner ~= self.owner)
    if variable.type == type and not barred and (variable.cost or 0) <= self.work then
      found[#found + 1] = variable
    end
  end
  return #found > 0 and found[math.max(random(#found), random(#found))] or nil
end

-- Returns nil if the form needs a variable that is not in sight.
function Scope:expand(form, depth)
  local last, missing
  local text = form:gsub("<([$=]?)([%a@]+%[?%]?)>", function(mode, type)
    if type == "same" then return last and last.name end
    if type == "@" then
      if last and self.index_of == last and chance(80) then return self.index end
      return last and ("%s %% #%s + 1"):format(self:expression("int", depth - 1), last.name)
    end
    if mode == "" then return self:expression(type, depth - 1) end
    last = self:find(type, mode == "=")
    missing = missing or not last
    return last and last.name
  end)
  return not missing and text or nil
end

function Scope:expression(type, depth)
  if type == "key" then return self:expand(pick(FORMS.key), math.max(depth, 1)) end
  if depth > 0 and chance(70) then
    local text = self:expand(chance(15) and ("<$%s[]>[<@>]"):format(type) or pick(FORMS[type]), depth)
    if text then return type == "str" and "(" .. text .. ")" or text end
  end
  local variable = chance(80) and self:find(type)
  if variable then return variable.name end
  if SUBTYPES[type] and (not LEAVES[type] or chance(50)) then
    return self:expression(pick(SUBTYPES[type]), depth)
  end
  return type == "str" and "(" .. pick(LEAVES.str) .. ")" or pick(LEAVES[type])
end

function Scope:emit(form)
  local text = self:expand(form:gsub("ROOM", LONGEST_ARRAY), 3)
  if text then self:line("%s;", text) end
  return text
end

function Scope:block(count)
  self.work = self.work // count
  for _ = 1, count do self:statement() end
end

function Scope:nested(opening, closing, changes, count)
  self:line("%s", self:expand(opening, 3))
  self:child(changes):block(count or random(3))
  self:line("%s", self:expand(closing, 3))
end

function Scope:declare_value(type)
  local value = self:expression(type, 2)
  self:line("local %s = %s", self:declare(type), value)
end

function Scope:declare_array(type)
  local inner = self:child()
  inner:declare("small", "i", {fixed = true})
  local length = random(math.max(1, math.min(self.work, LONGEST_ARRAY - 20)))
  local value = chance(25) and self:expand(("{<T>, <T>, <T>}"):gsub("T", type), 2) or
    ("fill(%d, function(i) return %s end)"):format(length, inner:expression(type, 2))
  self:line("local %s = %s", self:declare(type .. "[]"), value)
end

-- The scope of a loop's body, and how many times it runs.
function Scope:loop_body(trips)
  trips = trips or math.max(2, math.min(self.work // 6, pick{3, 10, 70, 150, 400}))
  return self:child{work = self.work // trips, in_loop = true}, trips
end

function Scope:function_body(work, pure)
  return self:child{owner = {}, work = work, pure = pure or self.pure or false, in_loop = false,
                    can_shrink = false, can_yield = false, can_fail = false, index_of = false}
end

local pure_statements, statements = {}, {}
local function define(weight, least_work, pure, write)
  for _ = 1, weight do
    statements[#statements + 1] = {least_work, write}
    if pure then pure_statements[#pure_statements + 1] = statements[#statements] end
  end
end

function Scope:statement()
  repeat
    local least_work, write = table.unpack(pick(self.pure and pure_statements or statements))
    local affordable = least_work == 0 or least_work <= self.work and #self.indent < 12
  until affordable and write(self) ~= false
end

define(14, 0, true, function(s) return s:emit(pick(SIMPLE_STATEMENTS)) ~= nil end)
define(10, 0, false, function(s) return s:emit(pick(EFFECTS)) ~= nil end)
define(4, 0, true, function(s) s:declare_value(chance(25) and pick{"vec", "tree"} or pick(SCALARS)) end)
define(1, 10, true, function(s) s:declare_array(pick(ELEMENTS)) end)

define(10, 0, false, function(s)
  local forms = s.can_shrink and chance(15) and SHRINKS or ARRAY_EFFECTS
  local type = s.index_of and chance(70) and s.index_of.type:sub(1, -3) or pick(ELEMENTS)
  return s:emit((pick(forms):gsub("T", type))) ~= nil
end)

define(2, 0, false, function(s)
  if not s.can_fail then return false end
  return s:emit("if <int> % 13 == 5 then " .. pick(FAILURES) .. " end") ~= nil
end)

define(4, 0, false, function(s)
  return s.can_yield and s:emit("see_all(coroutine.yield(<any>, <int>))") ~= nil
end)

define(1, 0, true, function(s)
  return s.in_loop and s:emit("if <int> % 89 == 7 then break end") ~= nil
end)

define(5, 3, true, function(s)
  s:line("if %s then", s:expression("bool", 2))
  s:child():block(random(3))
  if chance(40) then s:nested(pick{"else", "elseif <bool> then"}, "end") else s:line("end") end
end)

define(1, 3, true, function(s)
  local label = s:fresh_name()
  s:line("do if %s then goto %s end", s:expression("bool", 2), label)
  s:nested("do", ("end ::%s:: end"):format(label))
end)

define(9, 20, true, function(s)
  local body, trips = s:loop_body()
  local range = pick{
    {"int", "1, %d"}, {"int", "1, %d"}, {"int", "%d, 1, -1"}, {"int", "0, %d * 3, 3"},
    {"float", "0.5, %d"}, {"int", "math.maxinteger - %d, math.maxinteger"},
    {"int", "2147483600, 2147483600 + %d"},
  }
  s:line("for %s = %s do", body:declare(range[1], nil, {fixed = true}), range[2]:format(trips))
  body:block(1 + random(4))
  s:line("end")
end)

define(2, 20, true, function(s)
  local body, trips = s:loop_body()
  local counter = body:declare("int", nil, {fixed = true})
  local opening, closing = table.unpack(pick{
    {"while N < TRIPS do", "end"}, {"repeat", "until N >= TRIPS"},
    {"while true do if N >= TRIPS then break end", "end"},
  })
  local words = {N = counter, TRIPS = trips}
  s:line("local %s = 0 %s %s = %s + 1", counter, opening:gsub("%u+", words), counter, counter)
  body:block(1 + random(3))
  s:line("%s", (closing:gsub("%u+", words)))
end)

define(6, 200, true, function(s)
  local type = pick(ELEMENTS)
  local source = s:find(type .. "[]")
  if not source then return false end
  local body = s:loop_body(LONGEST_ARRAY // 2)
  local array = {fixed = true}
  s:line("local %s = %s", body:declare(source.type, nil, array), source.name)
  body.can_shrink, body.index_of = false, array
  body.index = body:declare("int", nil, {fixed = true})
  if chance(60) then
    s:line(pick{"for %s = 1, #%s do", "for %s = #%s, 1, -1 do"}, body.index, array.name)
  else
    s:line("for %s, %s in ipairs(%s) do", body.index, body:declare(type), array.name)
  end
  body:block(1 + random(3))
  s:line("end")
end)

define(1, 300, false, function(s)
  return s:emit(pick{"table.sort(<$int[]>)", "table.sort(<$str[]>)", "see_array(<$any[]>)",
                     "table.sort(<$small[]>, function(a, b) return a > b end)"}) ~= nil
end)

-- A function without side effects, which expressions may call. Half of them recurse.
define(2, 0, false, function(s)
  if #s.indent > 6 then return false end
  local body = s:function_body(6, true)
  local name, n, x = s:fresh_name(), body:declare("int", nil, {fixed = true}), body:declare("num")
  s:line("local function %s(%s, %s)", name, n, x)
  body:block(random(3))
  local recursive = chance(50)
  if recursive then
    body:line("if %s & 7 > 0 then return %s%s(%s - 1, %s) end", n, pick{"", "1 + "}, name, n,
              body:expression("num", 2))
  end
  body:line("return %s", body:expression("int", 3))
  s:line("end")
  s:declare("pure", name, {cost = recursive and 15 or 2})
end)

define(2, 0, false, function(s)
  if #s.indent > 6 then return false end
  local body = s:function_body(pick{4, 4, 60})
  local name, cost = s:fresh_name(), body.work
  s:line("local function %s(%s, ...)", name, body:declare("int"))
  body:line("local %s = ...", body:declare("any"))
  body:block(random(4))
  body:line("%s", body:expand(pick{"return <any>", "return <int>, ...", "return select('#', ...)",
                                   "return see_all(...)", "return <tree>, <str>"}, 2))
  s:line("end")
  s:declare("effect", name, {cost = cost // 2})
end)

-- Closures that outlive the iterations which made them, each with variables of its own.
define(2, 100, false, function(s)
  local list = s:fresh_name()
  local body, trips = s:loop_body(math.min(s.work // 10, 80))
  s:line("local %s = {} for %s = 1, %d do", list, body:declare("int", nil, {fixed = true}), trips)
  body:declare_value(pick(SCALARS))
  local closure = body:function_body(3)
  body:line("%s[#%s + 1] = function()", list, list)
  closure:block(2)
  closure:line("return %s", closure:expression("any", 2))
  body:line("end")
  body:block(2)
  s:line("end for _, f in ipairs(%s) do see(f()) see(f()) end", list)
end)

define(3, 5, false, function(s)
  local changes = {owner = {}, in_loop = false, can_fail = true}
  s:nested(pick{"do local ok, e = pcall(function()", "do local ok, e = xpcall(function()"},
           "end, cause) see(ok) see(cause(e)) end", changes, 1 + random(3))
end)

define(2, 0, false, function(s)
  if #s.indent > 4 then return false end
  local body = s:function_body(30)
  local name = s:fresh_name()
  body.can_yield = true
  s:line("local %s = coroutine.wrap(function(%s) while true do", name, body:declare("any"))
  body:block(1 + random(3))
  body:emit("coroutine.yield(<any>)")
  s:line("end end)")
  s:declare("generator", name, {cost = 3})
end)

define(1, 60, false, function(s)
  local body = s:function_body(s.work // 2)
  body.can_yield, body.can_fail = true, true
  s:line("do local co = coroutine.create(function()")
  body:block(1 + random(3))
  s:line("end) for i = 1, %d do local ok, v = coroutine.resume(co, i) see(ok) see(cause(v)) end",
         random(30))
  s:line("see(coroutine.status(co)) see((coroutine.close(co))) end")
end)

define(1, 5, false, function(s)
  s:nested("do local _ < close > = setmetatable({}, {__close = function(_, e) see(not e) end})",
           "end")
end)

-- A table whose every access goes through metamethods.
define(1, 10, false, function(s)
  local map = s:find("map")
  if not map then return false end
  s:line("local %s = setmetatable({}, {__index = %s, __newindex = function(_, k, v) %s[k] = v end})",
         s:declare("map"), chance(50) and map.name or
         ("function(_, k) return %s[k] end"):format(map.name), map.name)
end)

local function write_section(outer, number)
  local s = outer:function_body(WORK)
  s.can_shrink = true
  outer:line('section("%d", function()', number)
  for _ = 1, 5 do s:declare_value(pick(SCALARS)) end
  s:declare_value(pick{"vec", "tree", "map"})
  for _ = 1, 3 do s:declare_array(pick(ELEMENTS)) end
  s:block(3 + random(5))
  local observers = {map = "see_map(%s)", tree = "see(weigh(%s, 6))", vec = "see(%s.x)"}
  for _, variable in ipairs(s.variables) do
    local observer = variable.type:find("[]", 1, true) and "see_array(%s)" or "see(%s)"
    s:line(observers[variable.type] or observer, variable.name)
  end
  outer:line("end)")
end

local function generate(seed)
  state = seed
  random(2)
  local lines = {"-- seed " .. seed, PRELUDE, "G_int, G_any, G_tree = 0, 0, tree(1, 1)", names = 0}
  local top = setmetatable({lines = lines, variables = {}, indent = "", work = WORK}, Scope)
  for _, type in ipairs{"int", "num", "str", "any", "vec", "tree", "map"} do
    top:declare_value(type)
  end
  top:declare_array(pick(ELEMENTS))
  for number = 1, 6 do write_section(top, number) end
  return table.concat(lines, "\n") .. "\n"
end

if ... == "generate" then return generate end
io.write(generate(assert(math.tointeger(tonumber((...))), "usage: generate.lua SEED")))
