-- Runs generated programs in the interpreter and in each mode of the JIT, and prints TAP.
--
--   neap-lua compare.lua FIRST_SEED COUNT NEAP_LUA
package.path = arg[0]:gsub("[^/]*$", "?.lua", 1)
local generate = require "generate"
local first, count = math.tointeger(arg[1]), math.tointeger(arg[2])
local lua = "'" .. arg[3]:gsub("'", [['\'']]) .. "'"
local path = os.tmpname()

local function run(environment, options)
  local command = "%s timeout 120 %s %s - <%s 2>&1"
  local pipe = assert(io.popen(command:format(environment, lua, options, path)))
  local output = pipe:read("a")
  return output, pipe:close()
end

local failures = 0
for seed = first, first + count - 1 do
  assert(assert(io.open(path, "w")):write(generate(seed)):close())
  local expected, ran = run("", "--no-jit")
  local modes = {{"", ""}, {"", "--jit-eager"}, {"", "--jit-exits=" .. 3 + seed % 90}}
  if seed % 4 == 0 then modes[#modes + 1] = {"", "--jit-eager --jit-exits=" .. 1 + seed % 199} end
  if seed % 16 == 1 then modes[#modes + 1] = {"NEAP_OPTIONS=zeal,verify,effort=20", "--jit-eager"} end
  for _, mode in ipairs(modes) do
    local got, ok = run(mode[1], mode[2])
    if not ran or not ok or got ~= expected then
      failures = failures + 1
      print(("# seed %d differs with %s %s"):format(seed, mode[1], mode[2]))
    end
  end
end
os.remove(path)
print(("%s 1 - %d generated programs\n1..1"):format(failures == 0 and "ok" or "not ok", count))
os.exit(failures == 0)
