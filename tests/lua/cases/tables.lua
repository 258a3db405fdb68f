-- Arrays of each kind and their widening, keys, traversal, and the table library.
local check = require "check"
local equal, values, fails = check.equal, check.values, check.fails

local makers = {
  function(i) return i end, function(i) return i << 40 end, function(i) return i + 0.5 end,
  function(i) return i + 0.0 end, function(i) return i % 2 == 0 end,
  function(i) return "s" .. i end, function(i) return {i} end,
}
local function array(make, n)
  local a = {}
  for i = 1, n do a[i] = make(i) end
  return a
end
local edits = {
  function(a, v) a[5] = v return 5, 9 end,
  function(a, v) a[#a + 1] = v return 10, 10 end,
  function(a, v) table.insert(a, v) return 10, 10 end,
  function(a, v) table.insert(a, 5, v) table.remove(a, 6) return 5, 9 end,
  function(a, v) table.move({v}, 1, 1, 5, a) return 5, 9 end,
}
for _, make in ipairs(makers) do
  for _, other in ipairs(makers) do
    for _, edit in ipairs(edits) do
      local a = array(make, 9)
      local at, length = edit(a, other(77))
      equal(#a, length)
      for i = 1, length do equal(a[i], (i == at and other or make)(i == at and 77 or i)) end
    end
  end
  local a = array(make, 9)
  a[4] = nil
  values(a[3], a[4], a[5])(make(3), nil, make(5))
end

local keyed = {[1.0] = "one", [2 ^ 53] = "big", [0.5] = "half", [true] = "yes"}
equal({keyed[1], keyed[1 << 53], keyed[0.5], keyed[true]}, {"one", "big", "half", "yes"})
fails("index is nil", rawset, {}, nil, 1)
fails("index is NaN", function() keyed[0 / 0] = 1 end)
fails("invalid key to 'next'", next, {}, "absent")

-- Objects stay findable as keys after they move, and a traversal may clear what it has seen.
local count = check.size(5000, 100)
local keys, set = {}, {}
for i = 1, count do
  keys[i] = i % 3 == 0 and {} or i % 3 == 1 and function() return i end or ("long"):rep(20) .. i
  set[keys[i]] = i
end
collectgarbage()
for i = 1, count do equal(set[keys[i]], i) end
local total = 0
for key, i in pairs(set) do set[key], total = nil, total + i end
values(total, next(set))(count * (count + 1) // 2, nil)

equal(table.concat({1, 2.5, "x"}, ", "), "1, 2.5, x")
equal(table.concat({"a", "b", "c"}, "-", 2, 3) .. table.concat({}, "x"), "b-c")
fails("invalid value (table) at index 2 in table for 'concat'", table.concat, {1, {}})
fails("position out of bounds", table.insert, {}, 3, 1)
fails("wrong number of arguments", table.insert, {})
values(table.remove({}))(nil)
equal(table.move({1, 2, 3}, 1, 3, 2), {1, 1, 2, 3})
equal(table.move({1, 2, 3}, 2, 3, 1), {2, 3, 3})
equal(table.pack(1, nil), {1, n = 2})
values(table.unpack({1, 2}, 0, 3))(nil, 1, 2, nil)
fails("too many results", table.unpack, {}, 1, 1e8)

-- Every function goes through a proxy's metamethods, which move the objects in play.
local store = {}
local proxy = setmetatable({}, {
  __len = function() check.stir() return #store end,
  __index = function(_, i) check.stir() return store[i] end,
  __newindex = function(_, i, v) check.stir() store[i] = v end,
})
for i = 1, 5 do table.insert(proxy, 1, "item" .. i) end
equal(table.remove(proxy, 2), "item4")
table.sort(proxy)
equal(table.concat(proxy, ("+"):rep(2)), "item1++item2++item3++item5")
values(table.unpack(table.move(proxy, 1, 2, 2), 1, 3))("item1", "item1", "item2")

math.randomseed(1)
local orders = {
  function() return math.random(1000) end, function(i) return i end, function(i) return -i end,
  function() return 1 end, function(i) return i % 7 + 0.5 end, function(i) return i % 9 << 35 end,
  function(i) return i % 2 == 0 and i or -i + 0.5 end, function(i) return tostring(i * 7919 % 101) end,
}
for _, make in ipairs(orders) do
  for _, n in ipairs{0, 1, 2, 3, 17, check.size(2000, 60)} do
    local up, down, tally = array(make, n), {}, {}
    for i, v in ipairs(up) do down[i], tally[v] = {v}, (tally[v] or 0) + 1 end
    table.sort(up)
    table.sort(down, function(a, b) return a[1] > b[1] end)
    for i = 1, n do
      assert(i == 1 or up[i - 1] <= up[i])
      equal(down[n + 1 - i][1], up[i])
      tally[up[i]] = tally[up[i]] - 1
      assert(tally[up[i]] >= 0)
    end
  end
end
fails("invalid order function", table.sort, array(makers[1], 100), function() return true end)
fails("attempt to compare", table.sort, {1, "x", 2})

-- A comparison that empties the array must not make the sort read past its end.
local shrinking = array(makers[7], 50)
pcall(table.sort, shrinking, function()
  for i = #shrinking, 1, -1 do shrinking[i] = nil end
  return false
end)
assert(#shrinking <= 50)

-- A work list is emptied by asking for its first key, and keys that were removed come back.
for _, key_of in ipairs{
  function(i) return 7 * i + 100 end, function(i) return i + 0.5 end, function(i) return ("k"):rep(200) .. i end,
} do
  local work, visits, count = {}, 0, check.size(600, 20)
  for i = 1, count do work[key_of(i)] = i end
  for key, i in function() return next(work) end do
    work[key], visits = nil, visits + 1
    if i > 1 then
      assert(next(work) ~= key)
      work[key_of(i - 1)] = 0
    end
  end
  equal(visits, 2 * count - 1)
end
