-- Azure OpenAI, Amazon Bedrock and Google's Vertex AI, through their bearer tokens.

local anthropic = require("selkie.presets.anthropic")
local efforts = require("selkie.models.efforts")
local gemini = require("selkie.presets.gemini")
local keyed = require("selkie.presets.keyed")
local keys = require("selkie.models.keys")
local known = require("selkie.models.known")
local layers = require("selkie.models.layers")
local openai = require("selkie.presets.openai")
local selkie = require("selkie")
local server = require("selkie.models.server")

local env = keys.env

local M = {}

---A value that becomes a part of a host's name or a path.
---@param variable string
---@return string?
local function setting(variable)
  local value = env(variable)
  if value and not value:find("^[%w_:.-]+$") then
    error(("%s has characters that cannot be in it: %q"):format(variable, value), 0)
  end
  return value
end

---Azure serves deployments, which are often named after their models.
M.azure = {
  name = "azure",
  base_url = env("AZURE_OPENAI_ENDPOINT")
    and server.root(env("AZURE_OPENAI_ENDPOINT")):gsub("/openai$", "") .. "/openai/v1",
  api_key_env = env("AZURE_OPENAI_AD_TOKEN") and "AZURE_OPENAI_AD_TOKEN" or "AZURE_OPENAI_API_KEY",
  quirks = { advice = { model = "write azure/DEPLOYMENT, with the name that the deployment has in your resource" } },
  detect = function(named, provider)
    local deployment = env("AZURE_OPENAI_DEPLOYMENT")
    if named and not deployment then
      error("write azure/DEPLOYMENT, or set AZURE_OPENAI_DEPLOYMENT", 0)
    elseif provider.base_url and not deployment then
      selkie.log.info("Azure is passed over, since AZURE_OPENAI_DEPLOYMENT is not set")
    end
    return (named or provider.base_url) and deployment or nil
  end,
  models = function(provider, all)
    return (all or provider.base_url) and known.list("azure") or {}
  end,
  prepare = function(model, provider)
    if not provider.base_url then
      error("set AZURE_OPENAI_ENDPOINT to your resource's address, such as https://NAME.openai.azure.com", 0)
    end
    local row = known.find("azure", model)
    local api = provider.api or (provider.base_url:find("/openai/v1/?$") and "responses" or "chat")
    local fields = layers.join(known.fields(row), openai.gpt(model, row, api))
    if (provider.headers or {})["api-key"] or (provider.base_url ~= M.azure.base_url and not keys.is_set(provider)) then
      -- The token of the user's whole account is not for an address that they have set up without a key.
      fields.api_key_env = false
    elseif not keys.is_set(provider) and selkie.process.which("az") then
      local resource = "https://ai.azure.com"
      fields.api_key =
        { "az", "account", "get-access-token", "--resource", resource, "--query", "accessToken", "-o", "tsv" }
    end
    return fields
  end,
}

M.bedrock = keyed(
  {
    name = "bedrock",
    api_key_env = "AWS_BEARER_TOKEN_BEDROCK",
    quirks = { advice = { model = "most models need a prefix such as `global.`; `selkie models bedrock` lists them" } },
  },
  "global.anthropic.claude-sonnet-5-5",
  function(model, row, provider)
    local region = setting("AWS_REGION") or setting("AWS_DEFAULT_REGION") or "us-east-1"
    local root = ("https://bedrock-runtime.%s.amazonaws.com"):format(region)
    root = server.root(env("AWS_ENDPOINT_URL_BEDROCK_RUNTIME") or root)
    if model:find("claude") then
      local cloud = { api = "anthropic", base_url = root .. "/anthropic/v1", quirks = { mark_last_block = true } }
      -- Bedrock counts the whole limit against the quota for a minute, before the reply begins.
      local limited = layers.join({ max_tokens = math.min(row and row.max_tokens or 32000, 32000) }, provider)
      return layers.join(anthropic.claude(model, row, limited), cloud)
    elseif model:find("gpt%-%d") then
      return layers.join(
        openai.gpt(model, row, provider.api or "responses"),
        { base_url = root .. "/openai/v1", reveal = "bridge" }
      )
    end
    return { base_url = root .. "/openai/v1", efforts = row and efforts.chat(row.levels) }
  end
)

---@return string url
local function vertex_location()
  local project = setting("GOOGLE_CLOUD_PROJECT") or error("set GOOGLE_CLOUD_PROJECT to your project's id", 0)
  local location = setting("GOOGLE_CLOUD_LOCATION") or "global"
  local host = location .. "-aiplatform.googleapis.com"
  if location == "global" then
    host = "aiplatform.googleapis.com"
  elseif location == "us" or location == "eu" then
    host = ("aiplatform.%s.rep.googleapis.com"):format(location)
  end
  local root = server.root(env("GOOGLE_VERTEX_BASE_URL") or ("https://" .. host))
  return ("%s/v1/projects/%s/locations/%s"):format(root, project, location)
end

---The token of the user's whole account is not for an address that they have set up without a key.
---@param provider selkie.Provider
---@return string[]? command
local function vertex_key(provider)
  if provider.base_url or provider.api_key or provider.api_key_env then
    return nil
  end
  if not selkie.process.which("gcloud") then
    error("install gcloud and run `gcloud auth login`, or give the provider an `api_key` that fetches a token", 0)
  end
  return { "gcloud", "auth", "print-access-token" }
end

M.vertex = {
  name = "vertex",
  quirks = { advice = { key = "run `gcloud auth login`, and check that the project has Vertex AI enabled" } },
  -- A project is set for many reasons, so it does not show that the user wants this provider.
  detect = function(named)
    return named and "gemini-3.8-flash" or nil
  end,
  models = function(provider, all)
    return (all or provider.base_url or env("GOOGLE_CLOUD_PROJECT")) and known.list("vertex") or {}
  end,
  prepare = function(model, provider)
    local row = known.find("vertex", (model:gsub("^google/", "")))
    local location = not provider.base_url and vertex_location()
    local common = layers.join(known.fields(row), { api_key = vertex_key(provider) })
    if model:find("^claude") then
      return layers.join(common, anthropic.claude(model, row, provider), {
        api = "anthropic",
        base_url = location and location .. "/publishers/anthropic/models",
        body = { model = selkie.json.null, anthropic_version = "vertex-2023-10-16" },
        quirks = { path = model .. ":streamRawPredict", bearer = true, mark_last_block = true },
      })
    end
    return layers.join(common, model:find("gemini") and gemini.gemini(model, row, provider) or nil, {
      base_url = location and location .. "/endpoints/openapi",
      body = { model = model:find("/") and model or "google/" .. model },
    })
  end,
}

return M
