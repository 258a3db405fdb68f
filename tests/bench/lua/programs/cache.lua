-- A least-recently-used cache: most of what is allocated outlives the call that made it.
local entries, size, capacity = {}, 0, 50000
local ring = {}
ring.newer, ring.older = ring, ring

local function unlink(entry) entry.newer.older, entry.older.newer = entry.older, entry.newer end

local function fetch(key)
  local entry = entries[key]
  if entry then
    unlink(entry)
  else
    entry = {key = key, value = {#key, key:upper()}, newer = ring, older = ring}
    entries[key], size = entry, size + 1
    if size > capacity then
      entries[ring.newer.key], size = nil, size - 1
      unlink(ring.newer)
    end
  end
  entry.newer, entry.older = ring, ring.older
  ring.older.newer, ring.older = entry, entry
  return entry.value
end

local seed, total = 3, 0
for _ = 1, 400000 do
  seed = seed * 16807 % 2147483647
  total = total + fetch("key" .. seed % 120000)[1]
end
print(total, size)
