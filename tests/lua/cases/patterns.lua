-- find, match, gmatch and gsub, and the matcher against a naive one written here.
local check = require "check"
local equal, values, fails = check.equal, check.values, check.fails

values(("a.b"):find(".", 1, true))(2, 2)
values(("abc"):find("", 4))(4, 3)
values(("abc"):find("", 5))(nil)
values(("key = value"):find("(%w+)%s*=%s*()"))(1, 6, "key", 7)
values(("  trim  "):match("^%s*(.-)%s*$"))("trim")
values(("f(a(b)c) d"):match("%b()"), ("THE (quick) fox"):match("%f[%a]%l+"))("(a(b)c)", "quick")
values(([[say "it's" now]]):match("(['\"])(.-)%1"))('"', "it's")
values(("a]-^"):match("[]^-]+"), ("a$b^"):match("a$b^"), ("a\0b"):match("[^\0]+$"))("]-^", "a$b^", "b")
values(("abc"):gsub("", "-"))("-a-b-c-", 4)
values(("abc d"):gsub("%w*", "<%0>"))("<abc> <d>", 2)
values(("aaa"):gsub("^a", "%%"))("%aa", 1)
values(("a b c"):gsub("(%a)()", "%2%1", 2))("2a 4b c", 2)
values(("$a $b $c"):gsub("%$(%a)", {a = 1, b = false}))("1 $b $c", 3)
fails("invalid capture index %2", string.gsub, "a", "(a)", "%2")
fails("invalid use of '%'", string.gsub, "a", "a", "%")
fails("invalid replacement value (a table)", string.gsub, "a", "a", {a = {}})
for pattern, message in pairs{
  ["%"] = "ends with '%'", ["[a"] = "missing ']'", ["(a"] = "unfinished capture", ["%f"] = "missing '['",
  [".)"] = "invalid pattern capture", ["%b("] = "missing arguments", ["%1"] = "invalid capture index",
  [("()"):rep(33)] = "too many captures",
} do fails(message, string.match, "a", pattern) end
values(("x"):match("a["))(nil)
fails("too complex", string.match, ("a"):rep(3000), ("a?"):rep(3000))

local words = {}
for key, value in ("a=1, b=2, ^c=3"):gmatch("^?(%a)=(%d)", 2) do words[key] = value end
equal(words, {b = "2", c = "3"})

-- A replacement function moves the subject and pushes the pattern out of any cache.
equal(("ab"):rep(30):gsub("(a)(" .. "b)", function(a, b)
  check.stir()
  for i = 1, check.size(600, 2) do a:find("%d" .. i) end
  return b .. a
end), ("ba"):rep(30))

-- Items are {set, repetition}. Returns the position after the match.
local function naive(subject, at, items, index)
  local item = items[index]
  if not item then return (not items.to_end or at > #subject) and at or nil end
  local longest = 0
  while at + longest <= #subject and item[1]:find(subject:sub(at + longest, at + longest), 1, true) do
    longest = longest + 1
  end
  local first, last, step = table.unpack(({
    [""] = {1, math.min(1, longest), 1}, ["?"] = {math.min(1, longest), 0, -1},
    ["*"] = {longest, 0, -1}, ["+"] = {longest, 1, -1}, ["-"] = {0, longest, 1},
  })[item[2]])
  for taken = first, last, step do
    local after = naive(subject, at + taken, items, index + 1)
    if after then return after end
  end
end

local sets = {{"a", "a"}, {"b", "b"}, {".", "ab1"}, {"%a", "ab"}, {"%d", "1"}, {"[^a]", "b1"}}
local repetitions = {"", "?", "*", "+", "-"}
math.randomseed(7)
for _ = 1, check.size(6000, 40) do
  local items, pattern = {to_end = math.random(4) == 1}, "()"
  for i = 1, math.random(5) do
    local set, repetition = sets[math.random(#sets)], repetitions[math.random(#repetitions)]
    items[i], pattern = {set[2], repetition}, pattern .. set[1] .. repetition
  end
  pattern = pattern .. "()" .. (items.to_end and "$" or "")
  local subject = ("x"):rep(math.random(0, 8)):gsub(".", function() return ("ab1"):match(".", math.random(3)) end)
  local expected = {}
  for at = 1, #subject + 1 do
    local after = naive(subject, at, items, 1)
    if after then expected = {at, after} break end
  end
  equal({subject, pattern, {subject:match(pattern)}}, {subject, pattern, expected})
end
