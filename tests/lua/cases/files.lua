-- The io, os and package libraries.
local check = require "check"
local equal, values, fails = check.equal, check.values, check.fails

local name = os.tmpname()
local function save(text) assert(assert(io.open(name, "wb")):write(text):close()) end

local long = ("0123456789"):rep(1000)
local file = assert(io.open(name, "w+"))
equal(file:write("one\n", 2, " ", -0.5, " 0x1F 1e x\n\n", long, "\na\0b"), file)
values(file:seek("set"))(0)
values(file:read("l", "n", "n", "n", "n", "l"))("one", 2, -0.5, 31, nil)
values(file:read("L", "l", "*l", 0, 2, "a", "a", 0))(" x\n", "", long, "", "a\0", "b", "", nil)
values(file:seek("end", -1), file:read(1 << 20))(#long + 25, "b")
values(io.type(file), file:close(), io.type(file), io.type(1))("file", true, "closed file", nil)
fails("attempt to use a closed file", file.read, file)
fails("invalid mode", io.open, name, "rw")
values(io.open(name .. "/x"))(nil, name .. "/x: Not a directory", 20)
values(io.stdout:close())(nil, "cannot close standard file")

save("a\r\nbc\n")
local lines = {}
for first, rest in io.lines(name, 1, "L") do lines[#lines + 1] = first .. "|" .. rest end
equal(lines, {"a|\r\n", "b|c\n"})
local iterator, _, _, opened = io.lines(name)
for _ in iterator, nil, nil, opened do break end
equal(io.type(opened), "closed file")
fails("No such file", io.lines, name .. ".absent")

io.output(name)
io.write("by default: ", 2.0, " ", 20, " ", 0.5)
io.close()
fails("default output file is closed", io.write, "x")
io.output(io.stdout)
io.input(name)
equal(io.read("a"), "by default: 2 20 0.5")
io.input():close()

-- A file that nobody closes is flushed when it is collected.
local function forget() io.open(name, "w"):write("forgotten") end
forget()
collectgarbage()
equal(io.lines(name)(), "forgotten")

local pipe = io.popen("echo piped; exit 3")
equal(pipe:read("a"), "piped\n")
values(pipe:close())(nil, "exit", 3)
values(os.execute("true"))(true, "exit", 0)

for _, start in ipairs{"\xef\xbb\xbf\n", "#!/usr/bin/env lua\n", "\xef\xbb\xbf#!lua\r\n", "--\r\n"} do
  save(start .. "return debug.getinfo(1).currentline, [[a\r\nb]]\r\n")
  values(dofile(name))(2, "a\nb")
end

save("loads = (loads or 0) + 1 return {...}")
package.path = "/absent/?.lua;" .. name:gsub(".$", "?")
local module = name:sub(-1)
values(require(module))({module, name}, name)
values(require(module), loads)({module, name}, 1)
package.preload.ready = function() end
values(require "ready")(true, ":preload:")
fails("no file '/absent/a/b.lua'", require, "a.b")
values(package.searchpath("m", "?.x;?.y"))(nil, "no file 'm.x'\n\tno file 'm.y'")
values(os.rename(name, name .. ".moved"), os.remove(name .. ".moved"), (os.remove(name)))(true, true, nil)

equal(os.date("!%Y-%m-%d %H:%M:%S %%", 86400 * 365), "1971-01-01 00:00:00 %")
local date = {year = 2020, month = 14, day = 1}
local time = os.time(date)
equal({date.year, date.month, date.hour, date.yday}, {2021, 2, 12, 32})
equal(os.date("*t", time), date)
equal(os.difftime(time + 5, time), 5.0)
fails("invalid conversion specifier '%Ez'", os.date, "%Ez")
fails("field 'day' missing", os.time, {year = 2000, month = 1})
values(os.getenv("NEAP_NO_SUCH_VARIABLE"), os.setlocale())(nil, "C")
