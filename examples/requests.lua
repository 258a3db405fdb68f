-- A server in miniature. Each request is parsed into a tree, answered and forgotten, and one in a
-- hundred leaves a line in a log. Run it with `neap-lua --gc-stats` to see where the memory went:
-- nearly all of it is given back when `serve` returns, and no collection has to look at it.

-- "(+ 1 (* 2 3))" becomes {"+", 1, {"*", 2, 3}}.
local function parse(text)
  local open = {{}}
  for left, word, right in text:gmatch("(%(?)([^%s()]+)(%)*)") do
    if left ~= "" then open[#open + 1] = {} end
    table.insert(open[#open], tonumber(word) or word)
    for _ = 1, #right do
      local finished = table.remove(open)
      table.insert(open[#open], finished)
    end
  end
  return open[1][1]
end

local function evaluate(tree)
  if type(tree) == "number" then return tree end
  local left, right = evaluate(tree[2]), evaluate(tree[3])
  return tree[1] == "+" and left + right or left * right
end

local log = {}

local function serve(id)
  local request = ("(+ (* %d 3) (* (+ 1 %d) 2))"):format(id, id % 7)
  local answer = evaluate(parse(request))
  if id % 100 == 0 then log[#log + 1] = request .. " = " .. answer end
  return answer
end

local requests, total = 100000, 0
for id = 1, requests do total = total + serve(id) end
print(("%d requests, whose answers add up to %d"):format(requests, total))
print(("%d were logged, and the last is %s"):format(#log, log[#log]))
