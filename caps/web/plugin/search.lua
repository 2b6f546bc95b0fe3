-- Web search, through the first service that the environment has a setting for.

local selkie = require("selkie")

---@param url string
---@param options selkie.RequestOptions
---@param if_forbidden? string What a 403 means from this service.
---@return table
local function ask(url, options, if_forbidden)
  options.timeout = 30
  local response = selkie.http.request(url, options)
  if response.status == 403 and if_forbidden then
    error("the search service answered HTTP 403: " .. if_forbidden, 0)
  elseif not response.success then
    error(("the search service answered HTTP %d: %s"):format(response.status, selkie.text.clip(response.body, 300)), 0)
  end
  return selkie.json.decode(response.body)
end

---@type { variable: string, search: fun(setting: string, query: string, count: integer): table[]? }[]
local SERVICES = {
  {
    variable = "BRAVE_API_KEY",
    search = function(key, query, count)
      local url = (os.getenv("BRAVE_BASE_URL") or "https://api.search.brave.com") .. "/res/v1/web/search"
      local headers = { ["x-subscription-token"] = key, accept = "application/json" }
      return (ask(url, { headers = headers, query = { q = query, count = count } }).web or {}).results
    end,
  },
  {
    variable = "TAVILY_API_KEY",
    search = function(key, query, count)
      local url = (os.getenv("TAVILY_BASE_URL") or "https://api.tavily.com") .. "/search"
      return ask(url, { headers = { authorization = "Bearer " .. key }, json = { query = query, max_results = count } }).results
    end,
  },
  {
    variable = "SEARXNG_URL",
    search = function(url, query)
      local advice = "SearXNG gives JSON only once the user adds `json` to `search.formats` in its settings.yml"
      return ask(url:gsub("/+$", "") .. "/search", { query = { q = query, format = "json" } }, advice).results
    end,
  },
}

---@param value any
---@return string
local function plain(value)
  return type(value) == "string" and (value:gsub("</?strong>", ""):gsub("%s+", " ")) or ""
end

---@param query string
---@param count integer
---@return { title: string, url: string, excerpt: string }[]
return function(query, count)
  for _, service in ipairs(SERVICES) do
    local setting = os.getenv(service.variable)
    if setting and setting ~= "" then
      local found = {}
      for index, result in ipairs({ table.unpack(service.search(setting, query, count) or {}, 1, count) }) do
        found[index] = {
          title = plain(result.title),
          url = plain(result.url),
          excerpt = plain(result.description or result.content),
        }
      end
      return found
    end
  end
  error("no search service is set up; the user can set BRAVE_API_KEY, TAVILY_API_KEY or SEARXNG_URL", 0)
end
