-- Text handling: build a document, split it into words, count, sort and report.
local seed = 7
local function random(n)
  seed = seed * 16807 % 2147483647
  return seed % n + 1
end

local syllables = {"ka", "lo", "mi", "ren", "tu", "sha", "vo", "nel", "pri", "da", "Os", "Eb"}
local lines = {}
for i = 1, 30000 do
  local line = ""
  for _ = 1, 10 do
    for _ = 1, random(4) do line = line .. syllables[random(#syllables)] end
    line = line .. (random(8) == 1 and ", " or " ")
  end
  lines[i] = line
end

local counts, words = {}, {}
for word in table.concat(lines, "\n"):lower():gsub(",", ""):gmatch("%a+") do
  if not counts[word] then words[#words + 1] = word end
  counts[word] = (counts[word] or 0) + 1
end
table.sort(words, function(a, b) return counts[a] > counts[b] or counts[a] == counts[b] and a < b end)
for i = 1, 3 do print(("%-10s %6d of %d"):format(words[i], counts[words[i]], #words)) end
