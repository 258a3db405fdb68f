-- Runs generated programs under lua5.4 and under a command, and reports the seeds that differ.
--
--   lua5.4 compare.lua FIRST_SEED COUNT COMMAND [OPTION...]
package.path = arg[0]:gsub("[^/]*$", "?.lua", 1)
local generate = require "generate"

local first, count = math.tointeger(tonumber(arg[1])), math.tointeger(tonumber(arg[2]))
if not (first and count and arg[3]) then
  io.stderr:write("usage: lua5.4 compare.lua FIRST_SEED COUNT COMMAND [OPTION...]\n")
  os.exit(2)
end

local function quote(word) return "'" .. word:gsub("'", [['\'']]) .. "'" end
local words = {}
for i = 3, #arg do words[#words + 1] = quote(arg[i]) end
local command = table.concat(words, " ")

local path = os.tmpname()
local function start(interpreter)
  return assert(io.popen(("exec timeout 120 %s - <%s 2>&1"):format(interpreter, quote(path))))
end
local function finish(pipe)
  local output = pipe:read("a")
  local ok, how, code = pipe:close()
  return ("%s%s %d\n"):format(output, how, code), ok
end

local differing, unjudged = 0, 0
for seed = first, first + count - 1 do
  assert(assert(io.open(path, "w")):write(generate(seed)):close())
  local expected, judged = finish(start("lua5.4"))
  local got, ok = finish(start(command))
  -- lua5.4 5.4.4 itself crashes on a few programs. Those must still run to their end.
  if not judged then unjudged = unjudged + 1 end
  if not ok or judged and got ~= expected then
    differing = differing + 1
    io.write(("seed %d: lua5.4 printed\n%s%s printed\n%s"):format(seed, expected, command, got))
  end
end
os.remove(path)
print(("%d programs, %d differ, %d failed under lua5.4"):format(count, differing, unjudged))
os.exit(differing == 0 and unjudged <= count // 10)
