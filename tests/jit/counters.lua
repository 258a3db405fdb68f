-- Each case runs compiled and interpreted. The two must print the same, which is neither nothing nor
-- "false", and --jit-stats must show that the case used what it is about. Prints TAP.
--
--   neap-lua counters.lua NEAP_LUA
local cases = {}
-- `bounds` maps a counter to its least value, or to {least, most}. "GUARD in the loop" and its like
-- count what was not hoisted out of the last loop that was compiled. The case runs with each of
-- `heaps` as NEAP_OPTIONS, and their counters are added up.
local function case(name, bounds, source, options, heaps)
  cases[#cases + 1] = {name = name, bounds = bounds, source = source, options = options or "", heaps = heaps or {""}}
end

local function over(element, body)
  return ("local a, s = {}, 0 for i = 1, 999 do a[i] = %s end for i = 1, #a do %s end print(s, a[10])")
    :format(element, body)
end
local function hoisted(bounds)
  bounds["LOAD in the loop"], bounds["GUARD in the loop"] = {1, 1}, bounds["GUARD in the loop"] or {1, 1}
  return bounds
end
case("Int pin", hoisted {["pins, Int"] = 1, loops = 2}, over("i << 40", "s = s + a[i] a[i] = s"))
case("IntI32 pin", hoisted {["pins, IntI32"] = 1, ["GUARD in the loop"] = {2, 2}},
  over("-i", "s = s + a[i] a[i] = s"))
case("Float pin", hoisted {["pins, Float"] = 1}, over("i / 3", "s = s + a[i] a[i] = s"))
case("Bool pin", {["pins, Bool"] = 1}, over("i % 3 == 0", "a[i] = not a[i] s = a[i] and s + i or s"))
case("a store that does not fit 32 bits", {["pins, IntI32"] = 1}, over("i", "a[i] = i << 22 s = s + a[i]"))

case("Map pin keeps the order", {["pins, Map"] = 2}, [[
  local m = {}
  for i = 1, 999 do local key = "k" .. i * 7 % 301 m[key] = (m[key] or 0) + i end
  for key, value in pairs(m) do print(key, value) end]])

case("TextBytes declines text that is not ASCII", {["pins, TextBytes"] = 2, ["exits, replay"] = 1}, [[
  local function walk(text)
    local s = 0
    for i = 1, 300 do s = s + utf8.offset(text, i) * text:byte(i) + utf8.len(text) end
    return s
  end
  print(walk(("ab"):rep(200)), walk(("a\u{e9}"):rep(200)))]])

-- Copying would allocate 45 GB, and poll for each few KiB of that.
case("TextMut is linear", {["pins, TextMut"] = 1, ["exits, poll"] = {0, 1000}}, [[
  local s = ""
  for i = 1, (...) and 3e5 or 0 do if i % 3 == 0 then s = s .. "b" else s = s .. "a" end end
  print(not (...) or s == ("aab"):rep(1e5))]])

case("an aliased accumulator", {["pins, TextMut"] = 1}, [[
  local s, kept = "", {}
  local function peek() return select(2, debug.getlocal(2, 1)) end
  for i = 1, 2000 do
    s = s .. i
    if i % 97 == 0 then kept[#kept + 1] = s elseif i % 201 == 0 then kept[#kept + 1] = peek() end
  end
  for _, text in ipairs(kept) do print(#text, text:sub(-9)) end]])

case("a replay cuts the accumulator back", {["pins, TextMut"] = 1, ["exits, replay"] = 1}, [[
  local a, s, n = {}, "", 0
  for i = 1, 400 do a[i] = i end
  for i = 1, 900 do s = s .. "xy" n = n + (a[i] or 1) end
  print(#s, n)]])

case("no replay of an update, a swap or a push", {["exits, precise"] = 1, ["exits, replay"] = {0, 0}}, [[
  local a, pair, list, short, n = {0}, {1, 2}, {}, {("x"):rep(300):byte(1, -1)}, 0
  table.move(short, 1, 40, 1, list)
  for i = 1, 310 do
    a[1] = a[1] + 1
    pair[1], pair[2] = pair[2], pair[1]
    list[#list + 1] = i
    n = n + (short[i] or 0)
  end
  print(a[1], pair[1], #list, n)]])

case("two names for one array, which grows", {["pins, IntI32"] = 1, loops = 1}, [[
  local function run(a, b)
    for i = 1, 3000 do b[#b + 1] = a[i] + 1 a[i] = b[i] * 2 % 1000 end
    return a[3000], #a
  end
  local both = {1}
  print(run({("x"):rep(3000):byte(1, -1)}, {1}), run(both, both))]])

case("another kind declines, and gets a loop of its own", {["exits, replay"] = 1, loops = 3}, [[
  local function sum(a) local s = 0.0 for i = 1, #a do s = s + a[i] end return s end
  local whole, halves = {("x"):rep(500):byte(1, -1)}, {}
  for i = 1, 500 do halves[i] = i / 2 end
  print(sum(whole), sum(halves), sum(whole))]])

case("a type that changes across the back-edge", {["aborts, type changes round the loop"] = 1}, [[
  local x, y = 1, 2.5
  for i = 1, 999 do x, y = y + i, x + 1 end
  print(x, y)]])

case("a sunk object at an inlined exit", {["objects sunk"] = 1, ["objects rebuilt"] = 1,
    ["inline exits"] = 1, ["side traces"] = 1}, [[
  local kept, s = {}, 0
  local function inner(p, q) if p.x % 50 == 0 then kept[#kept + 1] = p q.y = 0 end return p.y end
  local function outer(p) return inner(p, p) + 1 end
  for i = 1, 5000 do local p = {x = i, y = -i} s = s + outer(p) + p.y end
  print(s, #kept, kept[#kept].x, kept[#kept].y)]])

case("sunk objects bring a collection about", {["objects sunk"] = 1, ["exits, poll"] = 1}, [[
  local weak = setmetatable({}, {__mode = "v"})
  for _ = 1, 3 do
    weak[1] = {}
    collectgarbage("step", 0)
    local n = 0
    while weak[1] do local p = {x = n} n = p.x + 1 end
  end
  print "cleared"]])

case("a compiled loop resets its regions", {["exits, poll"] = 10}, [[
  local last
  for i = 1, 1e6 do last = tostring(i) .. "x" end
  print(last, collectgarbage("count") < 2000)]])

case("an exit at the head makes progress", {["exits, precise"] = 20}, [[
  local function count(n) if n == 0 then return 0 end return 1 + count(n - 1) end
  local i = 0
  while i < 999 do i = i + 1 end
  print(i, count(999))]], "--jit-eager --jit-exits=1")

case("deep recursion, and its overflow", {["exits, room"] = 1}, [[
  local function down(n) if n == 0 then return 0 end return 1 + down(n - 1) end
  print(down(1e5), select(2, pcall(down, 1e7)):match("stack overflow"))]])

case("errors and yields inside a trace", {["inline exits"] = 1}, [[
  local function check(i) if i % 70 == 0 then return i + {} end return i end
  local function pass(i) if i % 90 == 0 then coroutine.yield(debug.traceback()) end return (check(i)) end
  for report in coroutine.wrap(function()
    for i = 1, 3000 do local ok, message = pcall(pass, i) if not ok then print(message) end end
  end) do print(report) end]])

case("code that cannot be recorded is blacklisted", {blacklisted = 1, ["root traces"] = {0, 0}}, [[
  local wide = load("local s = 0 for i = 1, 9999 do s = s + select(i % 2 + 1, " .. ("i, "):rep(240) .. "i) end return s")
  print(wide())]])

case("the traces of freed functions are dropped", {evictions = 2}, [[
  for round = 1, 5 do
    print(load(("local s = 0 for i = 1, 999 do s = s + i * %d end return s"):format(round))())
    collectgarbage()
  end]])

case("a poll just before a method's lookup", {["exits, poll"] = 1}, [[
  local object = {n = 0}
  function object:add() self.n, self.last = self.n + 1, {self.n} end
  local function again(o, n) o:add() if n > 0 then return again(o, n - 1) end end
  again(object, 1e5)
  for _ = 1, 1e5 do object:add() end
  print(object.n)]])

case("joined upvalues", {loops = 1}, [[
  local x, y = 0, 0
  local function bump() x = x + 1 end
  local function read() return y end
  local function run() local s = 0 for _ = 1, 500 do s = s + read() bump() end return s end
  print(run())
  debug.upvaluejoin(read, 1, bump, 1)
  print(run())]])

case("an element is carried to the next iteration", {["LOAD in the loop"] = {0, 0}},
  over("i / 7", "if i > 1 then a[i] = a[i - 1] * 0.5 + i end"))

case("hoisted bounds decline a shorter array", {["exits, replay"] = 1}, [[
  local function count(a) local n = 0 for i = 1, 500 do if a[i + 1] then n = n + 1 end end return n end
  local function list(n) local a = {} for i = 1, n do a[i] = i end return a end
  print(count(list(600)), count(list(501)), count(list(500)), count(list(20)))]])

case("booleans with holes", {["pins, Bool"] = 1}, [[
  local a, n = {}, 0
  for i = 2, 3000 do a[i] = true end
  for i = 2, 3000 do if a[i] then n = n + 1 for k = 2 * i, 3000, i do a[k] = nil end end end
  print(n, a[4], a[5])]])

case("a function's only closure is a constant", {["GUARD in the loop"] = {1, 1}, ["LOAD in the loop"] = {0, 0}}, [[
  local scale = 3
  local function twice(x) return x * scale end
  local function run() local s = 0 for i = 1, 999 do s = s + twice(i) end return s end
  print(run())]])

case("a second closure, and a set upvalue, undo that", {evictions = 2}, [[
  local function adder(n) return function() local s = 0 for _ = 1, 999 do s = s + n end return s end end
  print(adder(1)(), adder(2)())
  local step = 5
  local function run() local s = 0 for i = 1, 999 do
    if i == 900 then debug.setupvalue(run, 3, 7) end
    s = s + step
  end return s end
  print(run(), step)]])

case("floor division by way of a remainder", {["FLOOR in the loop"] = {1, 1}, ["DIV in the loop"] = {1, 1}}, [[
  local s = 0.0
  for i = 1, 999 do local x = i * 1234.5 s = s + (x - x % 7.0) / 7.0 end
  print(s)]])

case("numerals in arithmetic", {loops = 1, ["aborts, metamethod"] = {0, 0}}, [[
  local texts, s = {"1", " 0x10 ", "2.5"}, 0
  for i = 1, 999 do s = s + texts[i // 500 + 1] * 2 end
  texts[1] = "x"
  print(s, select(2, pcall(function() for i = 999, 1, -1 do s = s - texts[math.min(i, 3)] end end)))]])

case("a trace calls any native", {["calls of natives"] = 800, ["exits, native"] = 1}, [[
  local n, maps = 0, {{a = "x"}, setmetatable({}, {__index = function() return "yy" end})}
  for i = 1, 999 do
    n = n + #("%d"):format(i) + #string.gsub("ab", "a", maps[i // 990 + 1])
  end
  print(n)]])

case("variables to close", {loops = 1, ["aborts, variable to close"] = {0, 0}}, [[
  local closed = 0
  local resource = setmetatable({}, {__close = function(_, failure) closed = closed + (failure and 1000 or 1) end})
  local function use(i) local _ <close> = resource return math.abs(i // (900 - i)) end
  print(select(2, pcall(function() for i = 1, 999 do local _ <close> = resource use(i) end end)), closed)]])

case("coroutines switch within compiled code", {["root traces"] = 2, ["exits, precise"] = {0, 50},
    ["aborts, native that takes a frame"] = {0, 0}}, [[
  local function echo(x) while true do x = coroutine.yield(x + 1, x) end end
  local plain, wrapped, s = coroutine.create(echo), coroutine.wrap(echo), 0
  for i = 1, 9999 do local _, a, b = coroutine.resume(plain, i) s = s + a + b + wrapped(i) end
  print(s, debug.traceback(plain), coroutine.close(plain))]])

-- One of these refusals falls on an object that an exit is making.
local refusals = {}
for number = 900, 2500, 40 do refusals[#refusals + 1] = "fail=" .. number end
case("an exit collects to make its objects", {["collections at exits"] = 1}, [[
  local kept, s = {}, 0
  for i = 1, 3000 do
    local p = {x = i, y = {i}, z = kept}
    if i > 2950 and i % 4 == 0 then kept = p end
    s = s + p.y[1]
  end
  print(s == 4501500 and kept.x == 3000 and kept.z.z.y[1] == 2992 and "whole")]], "", refusals)

for _, loop in ipairs {"a()", "f() f = a"} do
  case("the cell of a constant closure moves, in " .. loop, {loops = 1}, ([[
    local function counter() local n = 0 return function() n = n + 1 return n end end
    local a, b = counter(), counter()
    local function run(f) for _ = 1, 1000 do %s end end
    run(a) collectgarbage() run(a)
    print(a(), b())]]):format(loop))
end

-- Each finalizer is a function of its own, so that none is ever hot.
case("finalizers change a table during the recording", {loops = 1}, [[
  T, FINALIZERS = {true, true}, {}
  local function pause() return {} end
  local function run(t, n)
    local same = 0
    for _ = 1, n do
      t[1] = true
      pause()
      if t[1] == t[2] then same = same + 1 end
    end
    return same
  end
  for i = 1, 400 do
    FINALIZERS[i] = load("T[1] = false setmetatable({}, {__gc = table.remove(FINALIZERS)})")
  end
  table.remove(FINALIZERS)()
  run(T, 100)
  while #FINALIZERS > 0 do collectgarbage() end
  collectgarbage() collectgarbage()
  print(run(T, 1000))]], "", {"zeal_full=1"})

case("no code is writable", {loops = 1}, [[
  for _ = 1, 999 do end
  print(io.open("/proc/self/maps"):read("a"):find(" rwx") == nil)]])

local lua = "'" .. arg[1]:gsub("'", [['\'']]) .. "'"
local script, report = os.tmpname(), os.tmpname()
local function run(heap, options, argument)
  local command = "NEAP_OPTIONS=%s timeout 120 %s %s - %s <%s 2>%s"
  local pipe = assert(io.popen(command:format(heap, lua, options, argument, script, report)))
  local output = pipe:read("a")
  local ok = pipe:close()
  local file <close> = assert(io.open(report))
  return ok and output, file:read("a")
end

local function count_of(counter, statistics, dump)
  local operation = counter:match("^(%u+) in the loop$")
  if not operation then
    local sum
    for count in statistics:gmatch("jit " .. counter .. ": (%d+)") do sum = (sum or 0) + count end
    return sum
  end
  local body = dump:match(".* LOOP *\n(.-)\n *exit ")
  return body and select(2, body:gsub(" " .. operation .. " ", ""))
end

local function problem_of(each)
  assert(assert(io.open(script, "w")):write(each.source):close())
  local expected, statistics = run("", "--no-jit", ""), ""
  if not expected or expected == "" or expected:find("false") then return "it fails when interpreted" end
  for _, heap in ipairs(each.heaps) do
    local got, counters = run(heap, "--jit-stats " .. each.options, "compiled")
    if got ~= expected then return "the results differ: " .. counters:match("[^\n]*") end
    statistics = statistics .. counters
  end
  local dumped, dump = run("", "--jit-dump " .. each.options, "compiled")
  local has_code = count_of("root traces", statistics) > 0
  if not dumped or dump:find("(bad)", 1, true) or has_code ~= (dump:find("%x:%s+jmp ") ~= nil) then
    return "the code does not disassemble"
  end
  for counter, bound in pairs(each.bounds) do
    local least, most = table.unpack(type(bound) == "table" and bound or {bound, math.huge})
    local count = count_of(counter, statistics, dump)
    if not count or count < least or count > most then return ("%s is %s"):format(counter, count) end
  end
end

for number, each in ipairs(cases) do
  local problem = problem_of(each)
  print(("%s %d - %s"):format(problem and "not ok" or "ok", number, each.name))
  if problem then print("# " .. problem) end
end
os.remove(script)
os.remove(report)
print("1.." .. #cases)
