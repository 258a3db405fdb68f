// All of Lua's C API, for C++.
#include "lauxlib.h"
#include "lua.h"
#include "lualib.h"
