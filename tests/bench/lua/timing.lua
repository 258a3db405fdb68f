-- Prints a name, and the nanoseconds that one pass of `body` takes. `setup` comes before the loop,
-- and is given `input` and `count`. Names that do not contain the script's argument are skipped.
local SECONDS = 0.02

return function(name, setup, body, input)
  if not name:find(arg[1] or "", 1, true) then return end
  local loop = assert(load(setup .. "local start = os.clock() for i = 1, count do " .. body ..
                           " end return os.clock() - start, r"))
  local count, seconds = 1, 0
  collectgarbage()
  while seconds < SECONDS do
    count = math.ceil(count * math.min(20, 1.2 * SECONDS / (seconds + 1e-9)))
    seconds = loop(input, count)
  end
  print(name, seconds / count * 1e9)
end
