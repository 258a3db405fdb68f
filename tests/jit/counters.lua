-- Each case runs compiled and interpreted. The two must print the same, and --jit-stats must show
-- that the case used what it is about. Prints TAP.
--
--   neap-lua counters.lua NEAP_LUA
local cases = {}
-- `bounds` maps a counter to its least value, or to {least, most}.
local function case(name, bounds, source, options)
  cases[#cases + 1] = {name = name, bounds = bounds, source = source, options = options or ""}
end

local function over(element, body)
  return ("local a, s = {}, 0 for i = 1, 999 do a[i] = %s end for i = 1, #a do %s end print(s, a[9])")
    :format(element, body)
end
case("Int pin", {["pins, Int"] = 1, loops = 2}, over("i << 40", "s = s + a[i] a[i] = s"))
case("IntI32 pin", {["pins, IntI32"] = 1}, over("-i", "s = s + a[i] a[i] = s"))
case("Float pin", {["pins, Float"] = 1}, over("i / 3", "s = s + a[i] a[i] = s"))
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

case("errors and yields inside a trace", {["inline exits"] = 1, ["aborts, native that takes a frame"] = 1}, [[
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

case("no code is writable", {loops = 1}, [[
  for _ = 1, 999 do end
  print(io.open("/proc/self/maps"):read("a"):find(" rwx") == nil)]])

local lua = "'" .. arg[1]:gsub("'", [['\'']]) .. "'"
local script, report = os.tmpname(), os.tmpname()
local function run(options, argument)
  local command = "timeout 120 %s %s - %s <%s 2>%s"
  local pipe = assert(io.popen(command:format(lua, options, argument, script, report)))
  local output = pipe:read("a")
  local ok = pipe:close()
  local file <close> = assert(io.open(report))
  return ok and output, file:read("a")
end

local function problem_of(each)
  assert(assert(io.open(script, "w")):write(each.source):close())
  local expected = run("--no-jit", "")
  local got, statistics = run("--jit-stats " .. each.options, "compiled")
  if not got or got ~= expected then return "the results differ: " .. statistics:match("[^\n]*") end
  for counter, bound in pairs(each.bounds) do
    local least, most = table.unpack(type(bound) == "table" and bound or {bound, math.huge})
    local count = tonumber(statistics:match("jit " .. counter .. ": (%d+)"))
    if count < least or count > most then return ("%s is %d"):format(counter, count) end
  end
  local dumped, dump = run("--jit-dump " .. each.options, "compiled")
  return (not dumped or dump:find("(bad)", 1, true)) and "the code does not disassemble"
end

for number, each in ipairs(cases) do
  local problem = problem_of(each)
  print(("%s %d - %s"):format(problem and "not ok" or "ok", number, each.name))
  if problem then print("# " .. problem) end
end
os.remove(script)
os.remove(report)
print("1.." .. #cases)
