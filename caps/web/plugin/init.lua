local selkie = require("selkie")

local MAX_BYTES = 10 * 1024 * 1024
local TIMEOUT = 30
local PAGE_BYTES = 20000

local tools = {}

---The last page that was fetched, so that its later parts fit its first.
local last = {}

---@param response selkie.Response
---@return string
local function text_of(response)
  if response.body:sub(1, 8192):find("\0", 1, true) then
    error(("it is not text, but %s"):format(response.headers["content-type"] or "binary data"), 0)
  end
  return response.body
end

---@param text string
---@param position integer
---@return integer start Of the character that `position` lies in.
local function boundary(text, position)
  for start = position, math.max(position - 3, 1), -1 do
    if (text:byte(start) or 0) & 0xc0 ~= 0x80 then
      return start
    end
  end
  return position
end

---@param args { url: string, page: integer? }
---@param call selkie.Call
function tools.web_fetch(args, call)
  local number, text = args.page or 1, last.text
  if number == 1 or last.url ~= args.url then
    local response = selkie.http.request(args.url, { gated = true, limit = MAX_BYTES, timeout = TIMEOUT })
    text = text_of(response)
    text = (response.headers["content-type"] or ""):find("html") and selkie.text.markdown(text) or text
    if not response.success then
      return { success = false, output = selkie.text.clip(text, 1000), error = "HTTP " .. response.status }
    end
    last = { url = args.url, text = text }
  end
  if call.whole and not args.page then
    return text
  end
  local size = math.min(PAGE_BYTES, call.limit - 200)
  local pages = math.max(1, math.ceil(#text / size))
  if number > pages then
    error(("there are only %d pages"):format(pages), 0)
  end
  local part = text:sub(boundary(text, (number - 1) * size + 1), boundary(text, number * size + 1) - 1)
  return number < pages and ("%s\n[Page %d of %d; fetch again with page=%d.]"):format(part, number, pages, number + 1)
    or part
end

---@param args { url: string, method: string?, headers: table?, body: string? }
function tools.http_request(args)
  local response = selkie.http.request(args.url, {
    method = args.method,
    headers = args.headers,
    body = args.body,
    gated = true,
    limit = MAX_BYTES,
    timeout = TIMEOUT,
  })
  local headers = {}
  for name, value in pairs(response.headers) do
    headers[#headers + 1] = name .. ": " .. value
  end
  table.sort(headers)
  return ("HTTP %d\n%s\n\n%s"):format(response.status, table.concat(headers, "\n"), text_of(response))
end

---@param args { query: string, count: integer? }
function tools.web_search(args)
  local entries = {}
  for index, found in ipairs(require("search")(args.query, args.count or 8)) do
    entries[index] = ("%d. %s\n%s\n%s"):format(index, found.title, found.url, found.excerpt)
  end
  return #entries > 0 and table.concat(entries, "\n\n") or "No results."
end

return require("selkie.plugin")(tools)
