-- The GGUF files of `-m local`: the default model, and downloads from Hugging Face.

local selkie = require("selkie")

---Made for tool calls without a thinking phase, under Apache-2.0, and at 2.5 GB small enough for a laptop.
local DEFAULT = "unsloth/Qwen3-4B-Instruct-2507-GGUF"
local QUANTISATIONS = { "q4_k_m", "q4_0", "q5_k_m", "q8_0", "" }

local folder = selkie.folders.data .. "/models"

local M = {}

---@param model string `owner/repository`, perhaps with `:quantisation`.
---@return string
local function cached(model)
  return ("%s/%s.gguf"):format(folder, (model:gsub("[^%w._-]", "--")))
end

---@param named boolean Whether the user has asked for a local model.
---@return string?
function M.offer(named)
  local question = "No API key or model server was found. Download Qwen3 4B (2.5 GB) and run it on this machine?"
  local is_wanted = named or selkie.fs.stat(cached(DEFAULT)) or selkie.prompt(question, { "yes", "no" }) == "yes"
  return is_wanted and DEFAULT or nil
end

---The models that have been downloaded.
---@return selkie.ListedModel[]
function M.list()
  local models = {}
  for _, file in ipairs(selkie.fs.stat(folder) and selkie.fs.list(folder) or {}) do
    local stem = file:match("^(.+)%.gguf$")
    models[#models + 1] = stem and { name = (stem:gsub("%-%-", "/", 1):gsub("%-%-", ":", 1)) }
  end
  return models
end

---@param model string
---@return string path
function M.download(model)
  local repository, wanted = model:match("^([^:]+):?(.*)$")
  local hub, token = os.getenv("HF_ENDPOINT") or "https://huggingface.co", os.getenv("HF_TOKEN")
  local headers = { authorization = token and "Bearer " .. token }
  local listing = selkie.http.request(("%s/api/models/%s"):format(hub, repository), { headers = headers })
  if not listing.success then
    error(("it is neither a file nor a model that Hugging Face offers (HTTP %d)"):format(listing.status), 0)
  end
  for _, quantisation in ipairs(wanted ~= "" and { wanted:lower() } or QUANTISATIONS) do
    for _, file in ipairs(selkie.json.decode(listing.body).siblings or {}) do
      local name = file.rfilename:lower()
      local whole = name:find("%.gguf$") and not name:find("mmproj") and not name:find("%-of%-%d+")
      if whole and name:find(quantisation, 1, true) then
        local url = ("%s/%s/resolve/main/%s"):format(hub, repository, file.rfilename)
        local response = selkie.http.request(url, { headers = headers, to = cached(model) })
        return response.success and cached(model) or error(("the download failed (HTTP %d)"):format(response.status), 0)
      end
    end
  end
  error("the repository has no such GGUF file in one piece", 0)
end

---The model's file, if it is on this machine already.
---@param model string
---@return string? path
function M.find(model)
  local is_file = model:find("%.gguf$") and not model:find(":")
  if is_file then
    return selkie.fs.stat(model) and selkie.fs.resolve(model) or error("there is no such file", 0)
  end
  return selkie.fs.stat(cached(model)) and cached(model) or nil
end

return M
