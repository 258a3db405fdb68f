-- What the tests assert with. A test is a script that ends normally if it passes.
local check = {}

-- True in the modes that collect and verify all the time, where sizes must be small.
check.slow = os.getenv("NEAP_LUA_TEST_SLOW") ~= nil

function check.size(usual, when_slow) return check.slow and when_slow or usual end

local function describe(value)
  if type(value) == "string" then return ("%q"):format(value) end
  if type(value) ~= "table" then return tostring(value) end
  local parts = {}
  for i = 1, value.n or #value do parts[i] = describe(value[i]) end
  return "{" .. table.concat(parts, ", ") .. "}"
end

local function same(a, b)
  if type(a) ~= "table" or type(b) ~= "table" or rawequal(a, b) then
    return rawequal(a, b) and math.type(a) == math.type(b) or a ~= a and b ~= b
  end
  for key, value in next, a do if not same(value, rawget(b, key)) then return false end end
  for key in next, b do if rawget(a, key) == nil then return false end end
  return true
end

-- Compares tables by content, and tells 1 from 1.0.
function check.equal(got, expected)
  if not same(got, expected) then
    error(("got %s, expected %s"):format(describe(got), describe(expected)), 2)
  end
end

-- check.values(f())(1, nil) wants exactly those two results.
function check.values(...)
  local got = table.pack(...)
  return function(...)
    local expected = table.pack(...)
    if not same(got, expected) then
      error(("got %s, expected %s"):format(describe(got), describe(expected)), 2)
    end
  end
end

-- The call raises a message that holds `text`. A string in place of the function is loaded first.
function check.fails(text, f, ...)
  local ok, message = false, nil
  if type(f) == "string" then f, message = load(f) end
  if f then ok, message = pcall(f, ...) end
  if ok or type(message) ~= "string" or not message:find(text, 1, true) then
    error(("got %s, expected an error with %q"):format(ok and "no error" or describe(message), text), 2)
  end
end

-- Makes young objects move, so that a library function which holds one across a call is caught.
function check.stir()
  collectgarbage()
end

return check
