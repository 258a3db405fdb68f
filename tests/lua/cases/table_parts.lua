-- Keys move between a table's array, fields and hash part, and caches must follow them.
local check = require "check"

-- Random stores, against a model that keeps its keys and values in two plain lists.
local names = {"x", "y", "z", "name", "__index", "__mode ", "a long name, of more than one word"}
local objects = {{}, {}, print, true, false, 0.5}
local makers = {
  function() return math.random(100) end,
  function() return math.random(1 << 40) end,
  function() return math.random() end,
  function() return math.random(2) == 1 end,
  function() return {} end,
}

local function random_key(t, span)
  local roll = math.random(20)
  if roll <= 7 then return #t + 1 end
  if roll <= 10 then return #t end
  if roll <= 15 then return math.random(-1, span) end
  if roll == 16 then return math.random(span) + 0.0 end
  if roll == 17 then return objects[math.random(#objects)] end
  local name = names[math.random(#names)]
  return roll == 18 and name or name:sub(1, 1) .. name:sub(2)
end

local function position(keys, key)
  for i = 1, #keys do
    if keys[i] == key then return i end
  end
  return #keys + 1
end

local function compare(t, keys, boxes)
  local present = 0
  for i = 1, #keys do
    check.equal(t[keys[i]], boxes[i].value)
    if boxes[i].value ~= nil then present = present + 1 end
  end
  local border, by_pairs, by_next = #t, 0, 0
  assert((border == 0 or t[border] ~= nil) and t[border + 1] == nil)
  for key, value in pairs(t) do
    check.equal(value, boxes[position(keys, key)].value)
    by_pairs = by_pairs + 1
  end
  for _ in function(_, key) return next(t, key) end do by_next = by_next + 1 end
  check.equal(by_pairs, present)
  check.equal(by_next, present)
end

for seed = 1, check.size(300, 6) do
  math.randomseed(seed)
  local t, keys, boxes = {}, {}, {}
  local span, removals, usual = 1 << math.random(2, 8), math.random(0, 5), math.random(#makers)
  for step = 1, 300 do
    local key, value = random_key(t, span), nil
    if math.random(10) > removals then
      value = makers[math.random(60) == 1 and math.random(#makers) or usual]()
    end
    t[key] = value
    local at = position(keys, key)
    keys[at], boxes[at] = key, {value = value}
    if step == 150 and seed % 6 == 0 then setmetatable(t, {__mode = "kv"}) end
    if step % 60 == 0 then compare(t, keys, boxes) end
  end
end

do -- A queue leaves its array behind, and takes no more memory as it goes on.
  local queue, head = {}, 1
  collectgarbage()
  local before = collectgarbage("count")
  for tail = 1, check.size(200000, 2000) do
    queue[tail] = tail
    if tail > 10 then
      check.equal(queue[head], head)
      queue[head], head = nil, head + 1
    end
  end
  collectgarbage()
  assert(collectgarbage("count") < before + 100)
end

do -- Powers of two are never dense, however the array has grown.
  local t = {}
  for bits = 0, 62 do t[1 << bits] = bits end
  for bits = 0, 62 do check.equal(t[1 << bits], bits) end
end

do -- One instruction meets every way of having a field, and of not having it.
  local function get(object) return object.field end
  local function set(object, value) object.field = value end
  local base = {other = 0, field = "base"}
  local class = setmetatable({}, {__index = base})
  local metatable = {__index = class}
  local object = setmetatable({}, metatable)
  check.equal(get(object), "base")
  set(class, "class")
  check.equal(get(object), "class")
  set(object, "own")
  check.equal(get(object), "own")
  set(object, nil)
  set(class, nil)
  check.equal(get(object), "base")
  metatable.__index = function() return "computed" end
  check.equal(get(object), "computed")
  local seen
  metatable.__newindex = function(_, _, value) seen = value end
  set(object, "diverted")
  check.equal(seen, "diverted")
  check.equal(rawget(object, "field"), nil)

  local crowded = {}
  for i = 1, 600 do crowded["key" .. i] = i end
  crowded[("field"):lower()] = "hashed"
  check.equal(get(crowded), "hashed")
  set(crowded, "again")
  check.equal(crowded[("FIELD"):lower()], "again")
end

do -- A __mode that is set after its metatable takes effect.
  local metatable = {}
  local cache = setmetatable({{}, name = {}}, metatable)
  metatable.__mode = "v"
  collectgarbage()
  check.equal(next(cache), nil)
end

do -- A removed key is not kept alive, and a traversal goes on past a value that was cleared.
  local t, finalized = {}, false
  local key = setmetatable({}, {__gc = function() finalized = true end})
  t[key] = true
  t[key] = nil
  key = nil
  collectgarbage()
  assert(finalized)

  local held = {}
  local weak = setmetatable({}, {__mode = "v"})
  weak[("k"):rep(3)] = held
  weak.last = "kept"
  local first = next(weak)
  held = nil
  collectgarbage()
  local after = next(weak, first)
  assert(after == nil or after == "last")
end
