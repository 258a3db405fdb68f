-- Float arithmetic on small objects with methods and operators.
local Vector = {}
Vector.__index = Vector
local function vector(x, y, z) return setmetatable({x = x, y = y, z = z}, Vector) end
function Vector.__add(a, b) return vector(a.x + b.x, a.y + b.y, a.z + b.z) end
function Vector.__sub(a, b) return vector(a.x - b.x, a.y - b.y, a.z - b.z) end
function Vector:scaled(k) return vector(self.x * k, self.y * k, self.z * k) end
function Vector:length() return math.sqrt(self.x * self.x + self.y * self.y + self.z * self.z) end

local particles = {}
for i = 1, 30 do
  particles[i] = {at = vector(math.sin(i), math.cos(i * 3), i / 30), speed = vector(0.0, 0.0, 0.0)}
end
for _ = 1, 1000 do
  for _, p in ipairs(particles) do
    local pull = vector(0.0, 0.0, 0.0)
    for _, other in ipairs(particles) do
      local gap = other.at - p.at
      pull = pull + gap:scaled(1 / (gap:length() + 1))
    end
    p.speed = p.speed + pull:scaled(0.001)
  end
  for _, p in ipairs(particles) do p.at = p.at + p.speed:scaled(0.01) end
end
print(("%.6f"):format(particles[1].at:length()))
