-- What fuzzer.c does with an input. Its first byte chooses a target, and anything but the digits
-- below makes it source text. Errors are expected; only a crash or a failed assertion is a finding.
local targets = {}

-- Backtracking is exponential in the repetitions, as in any Lua, so those are kept few.
targets["1"] = function(pattern, subject)
  if select(2, pattern:gsub("[*+?-]", "")) > 5 then return end
  subject = subject:sub(1, 24)
  local ok, first, last = pcall(string.find, subject, pattern)
  assert(not (ok and first) or first >= 1 and first <= last + 1 and last <= #subject)
  pcall(string.gsub, subject, pattern, subject)
  local kept, same = pcall(string.gsub, subject, pattern, "%0")
  assert(not kept or same == subject)
  pcall(function() for _ in subject:gmatch(pattern) do end end)
end

targets["2"] = function(format, text)
  local integer, float = string.unpack("jn", text .. ("\0"):rep(16))
  for _, value in ipairs{integer, float, text} do
    pcall(string.format, format, value, value, value)
    local back = assert(load(("return %q"):format(value)))()
    assert(back == value or value ~= value)
  end
  pcall(os.date, format, integer >> 20)
  pcall(utf8.codepoint, text, 1, -1, true)
  tonumber(text)
end

targets["3"] = function(format, data)
  pcall(string.packsize, format)
  local values = table.pack(pcall(string.unpack, format, data))
  if values[1] then
    assert(#string.pack(format, table.unpack(values, 2, values.n - 1)) == values[values.n] - 1)
  elseif not format:find("%d%d%d%d%d") then
    pcall(string.pack, format, #data, data, 1.5)
  end
end

-- Source that cannot loop or call is also run.
local function compile(source)
  local chunk = load(source, "=input", "t", {})
  for _, word in ipairs{"while", "repeat", "for", "goto", "function"} do
    if source:find(word, 1, true) then return end
  end
  if chunk then pcall(chunk, 1, 2.5, "3", {}) end
end

return function(input)
  local target = targets[input:sub(1, 1)]
  if target then target(input:match("^.([^\n]*)\n?(.*)$")) else compile(input) end
end
