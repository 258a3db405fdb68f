-- Array kernels for each pinned width. kernels.c has the same in C, and prints the same lines:
-- a name, a checksum, and the best of five times in seconds.
local function sieve(n)
  local flags, found = {}, 0
  for i = 1, n do flags[i] = true end
  for _ = 1, 20 do
    for i = 1, n do flags[i] = true end
    for i = 2, n do
      if flags[i] then
        found = found + 1
        for multiple = i + i, n, i do flags[multiple] = false end
      end
    end
  end
  return found
end

local function product(n)
  local a, b, c = {}, {}, {}
  for i = 0, n * n - 1 do a[i + 1], b[i + 1], c[i + 1] = i % 7 + 0.5, i % 5 - 1.5, 0.0 end
  for i = 0, n - 1 do
    for j = 1, n do
      local sum = 0.0
      for k = 0, n - 1 do sum = sum + a[i * n + k + 1] * b[k * n + j] end
      c[i * n + j] = sum
    end
  end
  return math.floor(c[n * n])
end

local function quicksort(a, low, high)
  while low < high do
    local pivot, i, j = a[(low + high) // 2], low, high
    while i <= j do
      while a[i] < pivot do i = i + 1 end
      while a[j] > pivot do j = j - 1 end
      if i <= j then
        a[i], a[j] = a[j], a[i]
        i, j = i + 1, j - 1
      end
    end
    quicksort(a, low, j)
    low = i
  end
end

local function sort(n, shift)
  local a, state = {}, 1
  for i = 1, n do
    state = state * 6364136223846793005 + 1442695040888963407
    a[i] = state >> shift
  end
  quicksort(a, 1, n)
  return a[n // 2]
end

local function scan(n)
  local text, hash, spaces = ("the quick brown fox "):rep(n // 20), 0, 0
  for _ = 1, 20 do
    for i = 1, #text do
      local byte = text:byte(i)
      hash = hash * 31 + byte
      if byte == 32 then spaces = spaces + 1 end
    end
  end
  return hash + spaces
end

local function measure(name, kernel, ...)
  local best, checksum = math.huge, nil
  for _ = 1, 5 do
    local start = os.clock()
    checksum = kernel(...)
    best = math.min(best, os.clock() - start)
  end
  print(("%s %d %.4f"):format(name, checksum, best))
end

measure("sieve", sieve, 500000)
measure("product", product, 300)
measure("sort32", sort, 300000, 34)
measure("sort64", sort, 300000, 1)
measure("scan", scan, 1000000)
