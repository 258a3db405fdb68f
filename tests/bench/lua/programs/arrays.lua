-- Kernels over arrays of booleans, floats and integers: a sieve, a matrix product, a heap sort.
local function sieve(limit)
  local composite, primes = {}, 0
  for i = 1, limit do composite[i] = false end
  for i = 2, limit do
    if not composite[i] then
      primes = primes + 1
      for j = i + i, limit, i do composite[j] = true end
    end
  end
  return primes
end

local function product(n)
  local a, trace = {}, 0
  for i = 1, n do
    a[i] = {}
    for j = 1, n do a[i][j] = (i - j) / n end
  end
  for i = 1, n do
    local row = a[i]
    for j = 1, n do
      local sum = 0.0
      for k = 1, n do sum = sum + row[k] * a[k][j] end
      if i == j then trace = trace + sum end
    end
  end
  return trace
end

local function sift(heap, at, size)
  local value, child = heap[at], at * 2
  while child <= size do
    if child < size and heap[child + 1] > heap[child] then child = child + 1 end
    if heap[child] <= value then break end
    heap[at], at, child = heap[child], child, child * 2
  end
  heap[at] = value
end

local function heap_sort(n)
  local heap, seed = {}, 1
  for i = 1, n do
    seed = seed * 16807 % 2147483647
    heap[i] = seed
  end
  for i = n, 1, -1 do sift(heap, i, n) end
  for size = n, 2, -1 do
    heap[1], heap[size] = heap[size], heap[1]
    sift(heap, 1, size - 1)
  end
  return heap[1000]
end

print(("%d %.3f %d"):format(sieve(2000000), product(220), heap_sort(150000)))
