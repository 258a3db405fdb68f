-- A server's loop: decode a JSON request, compute, encode a reply, and cache one in fifty.
local decode
local function decode_members(text, at, closer, keyed)
  local result = {}
  at = text:find("%S", at + 1)
  while text:byte(at) ~= closer do
    local key = #result + 1
    if keyed then
      key, at = decode(text, at)
      at = text:find(":", at, true) + 1
    end
    result[key], at = decode(text, at)
    at = text:find("[^%s,]", at)
  end
  return result, at + 1
end

function decode(text, at)
  at = text:find("%S", at)
  local first = text:byte(at)
  if first == 123 then return decode_members(text, at, 125, true) end
  if first == 91 then return decode_members(text, at, 93, false) end
  if first == 34 then return text:match('^"([^"]*)"()', at) end
  local word, after = text:match("^([%w.+-]+)()", at)
  return tonumber(word) or word == "true", after
end

local function encode(value)
  if type(value) == "string" then return '"' .. value .. '"' end
  if type(value) ~= "table" then return tostring(value) end
  local parts = {}
  if value[1] ~= nil then
    for i, item in ipairs(value) do parts[i] = encode(item) end
    return "[" .. table.concat(parts, ",") .. "]"
  end
  for key, item in pairs(value) do parts[#parts + 1] = '"' .. key .. '":' .. encode(item) end
  return "{" .. table.concat(parts, ",") .. "}"
end

local function request(id)
  local items = {}
  for i = 1, 5 + id % 7 do
    items[i] = ('{"sku": "item-%d", "count": %d, "price": %d, "tags": ["new", "sale"]}'):format(
      (id * i) % 5000, i, id % 90 + 10)
  end
  return ('{"id": %d, "user": {"name": "user%d", "member": true}, "items": [%s]}'):format(
    id, id % 1000, table.concat(items, ", "))
end

local cache = {}
local function serve(text)
  local order = decode(text, 1)
  local lines, total = {}, 0
  for i, item in ipairs(order.items) do
    lines[i] = {sku = item.sku, cost = item.count * item.price}
    total = total + lines[i].cost
  end
  if order.id % 50 == 0 then cache[order.user.name] = lines end
  return encode{id = order.id, total = total, lines = lines}
end

local bytes = 0
for id = 1, 6000 do bytes = bytes + #serve(request(id)) end
print(bytes)
