-- LuaSocket, on the loopback interface: buffers, userdata that hold their own address, and
-- continuations.
local socket = require "socket"
local mime = require "mime"

local server = assert(socket.bind("127.0.0.1", 0))
local address, port = server:getsockname()
local client = assert(socket.connect(address, port))
local peer = assert(server:accept())
client:settimeout(60)
peer:settimeout(60)

for i = 1, 40 do
  local line = tostring(i):rep(i * 100)
  assert(client:send(line .. "\n"))
  check.stir()
  check.equal(socket.select({peer}, nil, 60)[1], peer)
  check.equal(peer:receive(), line)
  check.equal(mime.unb64((mime.b64(line))), line)
end
assert(client:send("unfinished"))
client:close()
check.values(peer:receive())(nil, "closed", "unfinished")
peer:close()
server:close()

local guarded = coroutine.wrap(socket.protect(function()
  socket.try(nil, coroutine.yield("waiting"))
end))
check.values(guarded())("waiting")
check.values(guarded("refused"))(nil, "refused")
