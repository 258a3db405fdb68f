-- Records pass through a chain of coroutines.
local function source(count)
  return coroutine.wrap(function()
    for i = 1, count do coroutine.yield({id = i, value = i % 97}) end
  end)
end

local function stage(input, change)
  return coroutine.wrap(function()
    for record in input do
      local changed = change(record)
      if changed then coroutine.yield(changed) end
    end
  end)
end

local total = 0
for _ = 1, 300 do
  local stream = stage(source(2000), function(r) return r.value % 3 ~= 0 and r end)
  stream = stage(stream, function(r) return {id = r.id, value = r.value * 2} end)
  for record in stream do total = total + record.value end
end
print(total)
