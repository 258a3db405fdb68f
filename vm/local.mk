# neap-lua: the Lua 5.4 interpreter and its JIT.
