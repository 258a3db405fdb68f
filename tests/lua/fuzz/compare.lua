-- Runs generated programs under lua5.4 and under a command, and reports the seeds that differ.
-- One seed in ten goes to library_calls.lua, and the others to generate.lua.
--
--   lua5.4 compare.lua FIRST_SEED COUNT COMMAND [OPTION...]
package.path = arg[0]:gsub("[^/]*$", "?.lua", 1)
local generate = require "generate"
local library_calls = assert(io.open(package.searchpath("library_calls", package.path))):read("a")
local function program(seed)
  return seed % 10 == 0 and ("SEED = %d "):format(seed) .. library_calls or generate(seed)
end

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

local function first_difference(expected, got)
  local next_line = got:gmatch("[^\n]*")
  for line in expected:gmatch("[^\n]*") do
    local other = next_line()
    if other ~= line then return line, other end
  end
end

local differing, unjudged = 0, 0
for seed = first, first + count - 1 do
  assert(assert(io.open(path, "w")):write(program(seed)):close())
  local expected, judged = finish(start("lua5.4"))
  local got, ok = finish(start(command))
  -- lua5.4 5.4.4 itself crashes on a few programs. Those must still run to their end.
  if not judged then unjudged = unjudged + 1 end
  if not ok or judged and got ~= expected then
    differing = differing + 1
    local wanted, printed = first_difference(expected, got)
    print(("seed %d\n  lua5.4:  %s\n  command: %s"):format(seed, wanted, ok and printed or got))
  end
end
os.remove(path)
print(("%d programs, %d differ, %d failed under lua5.4"):format(count, differing, unjudged))
os.exit(differing == 0 and unjudged <= count // 10)
