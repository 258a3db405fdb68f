-- Builds and checks many short-lived trees beside one that lives throughout.
local function build(depth)
  if depth == 0 then return {} end
  return {build(depth - 1), build(depth - 1)}
end

local function count(tree)
  if tree[1] then return 1 + count(tree[1]) + count(tree[2]) end
  return 1
end

local deepest = 15
local lasting, total = build(deepest), 0
for depth = 3, deepest, 4 do
  for _ = 1, 2 ^ (deepest - depth + 4) do total = total + count(build(depth)) end
end
print(total, count(lasting))
