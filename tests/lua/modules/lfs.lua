-- LuaFileSystem: tables of results, a userdata that is closed, and the library's own files.
local lfs = require "lfs"
local folder = ... .. "/folder"

assert(lfs.mkdir(folder))
check.values(select(2, lfs.mkdir(folder)))("File exists", 17)
local sizes = {}
for i = 1, 30 do
  local file <close> = assert(io.open(folder .. "/file" .. i, "w"))
  assert(lfs.lock(file, "w"))
  file:write(("x"):rep(i))
  assert(lfs.unlock(file))
  sizes["file" .. i] = i
end

local found = {}
for name in lfs.dir(folder) do
  check.stir()
  local attributes = assert(lfs.attributes(folder .. "/" .. name))
  if attributes.mode == "file" then found[name] = attributes.size end
end
check.equal(found, sizes)

local step, directory = lfs.dir(folder)
for _ in step, directory, nil, directory do break end
check.fails("closed directory", step, directory)
check.fails("cannot open", lfs.dir, folder .. "/absent")

for name in pairs(sizes) do assert(os.remove(folder .. "/" .. name)) end
assert(lfs.rmdir(folder))
