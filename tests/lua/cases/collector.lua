-- Weak tables, ephemerons, finalizers and collectgarbage.
local check = require "check"
local equal, values = check.equal, check.values

local function size(t)
  local n = 0
  for _ in pairs(t) do n = n + 1 end
  return n
end

local held = {}
local weak_values = setmetatable({{}, held, "text", 4, k = function() return held end}, {__mode = "v"})
local weak_keys = setmetatable({[{}] = 1, [held] = 2, text = {}}, {__mode = "k"})
collectgarbage()
equal(weak_values, {nil, held, "text", 4})
equal(size(weak_keys), 2)

local chain, head = setmetatable({}, {__mode = "k"}), {}
local function lengthen(key)
  for _ = 1, 50 do
    local value = {}
    chain[key], key = value, value
  end
end
lengthen(head)
collectgarbage()
equal(size(chain), 50)
head = nil
collectgarbage()
equal(size(chain), 0)

local order, revived = {}, nil
local function doom()
  local all = {}
  for i = 1, 3 do
    all[i] = setmetatable({{i}}, {__gc = function(o) order[#order + 1], revived = o[1][1], o end})
  end
end
doom()
collectgarbage()
equal(order, {3, 2, 1})
equal(revived[1], {1})
revived = nil
collectgarbage()
equal(#order, 3)

-- Garbage that dies with its frame still brings a collection about.
if not check.slow then
  local finalized = false
  setmetatable({}, {__gc = function() finalized = true end})
  repeat local _ = {} until finalized
end

collectgarbage()
local before = collectgarbage("count")
held = ("x"):rep(1 << 20)
assert(collectgarbage("count") > before + 1000)
held = nil
collectgarbage()
assert(collectgarbage("count") < before + 100)

values(collectgarbage("stop"), collectgarbage("isrunning"))(0, false)
values(collectgarbage("restart"), collectgarbage("isrunning"))(0, true)
equal(collectgarbage("incremental"), "generational")

-- Steps mark a large heap in slices, while the program moves objects about in it.
local count = check.size(200000, 50)
local boxes, watched = {}, setmetatable({{}}, {__mode = "v"})
for i = 1, count do boxes[i] = {{i}} end
local steps, cycles = 0, 0
while cycles < 2 do
  steps = steps + 1
  cycles = cycles + (collectgarbage("step") and 1 or 0)
  local a, b = steps * 7919 % count + 1, steps % count + 1
  boxes[a][1], boxes[b][1] = boxes[b][1], boxes[a][1]
end
local total = 0
for i = 1, count do total = total + boxes[i][1][1] end
values(total, watched[1], check.slow or steps > 4)(count * (count + 1) // 2, nil, true)

values(collectgarbage("generational"), collectgarbage("incremental"))("incremental", "generational")
check.fails("invalid option 'sweep'", collectgarbage, "sweep")
