-- The lines that a hook is told of, in statements that span several. They are lua5.4's.
local equal = require("check").equal

local function lines_of(source)
  local chunk, seen = assert(load("local a, b = ...\n" .. source, "=case")), {}
  debug.sethook(function(_, line)
    if debug.getinfo(2, "S").source == "=case" then seen[#seen + 1] = line end
  end, "l")
  chunk(1, 2)
  debug.sethook()
  return seen
end

equal(lines_of("local t = {\nx = a,\ny = {},\n}\nlocal z"), {1, 2, 3, 4, 6})
equal(lines_of("local t = {1,\n2}\nlocal z"), {1, 2, 3, 4})
equal(lines_of("type(a,\nb)\nlocal z"), {1, 2, 3, 2, 4})
equal(lines_of("type(\n'k',\n3)\nlocal z"), {1, 2, 3, 4, 2, 5})
equal(lines_of("local s = 'x' ..\na\nlocal z"), {1, 2, 3, 2, 4})
equal(lines_of("local c = a and\nb\nlocal z"), {1, 2, 3, 4})
equal(lines_of("return a,\nb"), {1, 2, 3})
equal(lines_of("function a()\nreturn 1\nend\nlocal z"), {1, 4, 2, 5})
