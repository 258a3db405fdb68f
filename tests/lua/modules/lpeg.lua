-- LPeg: it holds the subject's address while it calls Lua, keeps values in user values, and takes
-- its code's memory from lua_getallocf.
local lpeg = require "lpeg"
local P, R, V, C = lpeg.P, lpeg.R, lpeg.V, lpeg.C

local number = R "09" ^ 1 / tonumber
local list = P {lpeg.Ct("(" * ((number + V(1)) * P " " ^ -1) ^ 0 * ")")}
for i = 1, 200 do
  check.equal(list:match(("(%d (2 3) ())"):format(i)), {i, {2, 3}, {}})
end

local word = lpeg.Cmt(C(R "az" ^ 1), function(_, position, text)
  check.stir()
  return position, text:upper()
end)
check.equal(lpeg.Cs((word + 1) ^ 0):match(("one, two "):rep(20)), ("ONE, TWO "):rep(20))

check.equal(select("#", (C(1) ^ 0):match(("x"):rep(1000))), 1000)
check.equal(require "re".gsub("a1b22", "[0-9]+", "<%0>"), "a<1>b<22>")
check.fails("may be left recursive", P, {V(1) * "a"})
check.fails("from a capture", lpeg.match, P(1) / function() error "from a capture" end, "x")
