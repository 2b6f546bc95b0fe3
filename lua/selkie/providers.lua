-- The provider presets, in the form that `selkie.provider` takes. With no model named, the first that detects
-- one serves.

local clouds = require("selkie.presets.clouds")
local hosted = require("selkie.presets.hosted")
local servers = require("selkie.presets.servers")

---@type selkie.Provider[]
return {
  require("selkie.presets.anthropic").preset,
  require("selkie.presets.openai").preset,
  require("selkie.presets.gemini").preset,
  require("selkie.presets.openrouter"),
  hosted.deepseek,
  hosted.groq,
  require("selkie.presets.ollama"),
  require("selkie.presets.llamacpp").preset,
  servers.lmstudio,
  servers.vllm,
  hosted.xai,
  hosted.mistral,
  hosted.together,
  clouds.azure,
  clouds.bedrock,
  clouds.vertex,
  require("selkie.presets.local"),
}
