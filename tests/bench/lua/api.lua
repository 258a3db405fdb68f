-- Times calls across the C API, as library.lua does the library. LUA_CPATH must find crossings.c.
local measure = require "timing"

local SETUP = [[
  local c, count = ...
  local counter, array, record, map = c.new_counter(), c.new_array(100), c.new_record(), {}
  for i = 1, 100 do map["key" .. i] = i end
  local function successor(n) return n + 1 end
  local thread = coroutine.create(function(n) while true do n = coroutine.yield(n) end end)
  local kept, r = "made at run time " .. count
]]

local CASES = [[
to C: numbers           r = c.add(0.5, i)
to C: constant string   r = c.last_byte("a constant")
to C: kept string       r = c.last_byte(kept)
to C: fresh string      r = c.last_byte(kept .. i)
to C: userdata method   r = counter:step()
new userdata            r = c.new_counter()
100 lua_call            c.call(successor, 100)
100 lua_pcall           c.pcall(successor, 100)
100 lua_resume          c.resume(thread, 100)
build an array of 100   r = c.new_array(100)
build a record of 4     r = c.new_record()
read an array of 100    r = c.sum_array(array)
read a record of 4      r = c.sum_record(record)
lua_next, array of 100  r = c.sum_all(array)
lua_next, map of 100    r = c.sum_all(map)
push a constant string  r = c.constant_text()
push a fresh string     r = c.fresh_text(i)
buffer of 4 pieces      r = c.pieces(4)
buffer of 1000 pieces   r = c.pieces(1000)
reference               r = c.refer(record)
]]

for name, body in CASES:gmatch("([^\n]-)  +([^\n]+)") do
  measure(name, SETUP, body, (require "crossings"))
end
