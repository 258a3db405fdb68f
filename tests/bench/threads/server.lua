-- The server of workloads/server.h: server.lua CACHED-DOCUMENTS REQUESTS. It prints JSON.
local cached, requests = tonumber(arg[1]), tonumber(arg[2])

local seed = 1
local function random(bound)
  seed = seed * 16807 % 2147483647
  return seed % bound
end

-- Thirteen tables: about 1 KiB in neap-lua.
local function parse(depth, tag)
  if depth == 0 then return {tag = tag, size = tag % 7} end
  return {parse(depth - 1, tag + 1), parse(depth - 1, tag + 2), parse(depth - 1, tag + 3), tag = tag}
end

local function consume(node)
  if not node[1] then return node.tag + node.size end
  return node.tag + consume(node[1]) + consume(node[2]) + consume(node[3])
end

local cache, recent = {}, {}
for i = 1, cached do cache[i] = parse(2, i) end

local function respond()
  local least = 64
  for _ = 1, random(8) do least = 2 * least end
  local rows
  for _ = 1, least + random(least) do
    rows = {next = rows, document = parse(2, random(1000)), cached = cache[1 + random(cached)]}
  end
  local sum, row = 0, rows
  while row do sum, row = sum + consume(row.document) + row.cached.tag, row.next end
  recent[1 + random(256)] = rows.document
  return sum
end

local latencies, checksum = {}, 0
local start = os.clock()
for i = 1, requests do
  local before = os.clock()
  checksum = (checksum * 31 + respond()) % 2147483647
  latencies[i] = math.floor((os.clock() - before) * 1e9)
end
local seconds = os.clock() - start
local status = assert(io.open("/proc/self/status"))
local resident = status:read("*a"):match("VmHWM:%s*(%d+)") * 1024
print(('{"checksum": %d, "nanoseconds": %d, "resident": %d, "latencies": [%s]}'):format(
  checksum, math.floor(seconds * 1e9), resident, table.concat(latencies, ",")))
