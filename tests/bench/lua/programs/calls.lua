-- Recursion, closures, varargs and protected calls.
local function fibonacci(n)
  if n < 2 then return n end
  return fibonacci(n - 1) + fibonacci(n - 2)
end

local function compose(f, g) return function(...) return f(g(...)) end end
local function adder(k) return function(x) return x + k end end
local function largest(best, x, ...)
  if not x then return best end
  return largest(x > best and x or best, ...)
end

local total = fibonacci(32)
for i = 1, 400000 do
  local ok, value = pcall(compose(adder(i % 5), largest), i % 3, i % 7, i % 11)
  total = total + (ok and value or 0)
end
print(total)
