---@meta

---JSON. Empty arrays and objects, null and signed 64-bit integers survive a round trip.
---@class selkie.json
---@field null lightuserdata JSON's null.
local json = {}

---Keys are sorted. `{}` is an object unless it is marked as an array.
---@param value any
---@param options? { pretty: boolean? }
---@return string
function json.encode(value, options) end

---Arrays come marked.
---@param text string
---@param options? { comments: boolean? } With `comments`, it takes comments and trailing commas, and an error begins with its line.
---@return any
function json.decode(text, options) end

---Marks a table as an array.
---@param items? table
---@return table
function json.array(items) end

---Text.
---@class selkie.text
local text = {}

---A unified diff.
---@param old string
---@param new string
---@return string
function text.diff(old, new) end

---The head and tail, about `limit` bytes in all.
---@param whole string
---@param limit integer
---@return string
function text.clip(whole, limit) end

---The first 128 bits of SHA-256, in hexadecimal.
---@param bytes string
---@return string
function text.digest(bytes) end

---The words of a text as a shell would split them, or nil if a quote is left open.
---@param source string
---@return string[]?
function text.words(source) end

---Whether a regular expression matches anywhere in a text.
---@param source string
---@param regex string
---@return boolean
function text.matches(source, regex) end

---An entry that is not valid YAML, and was taken as plain text.
---@class selkie.FrontmatterFault
---@field key string
---@field line integer
---@field message string

---Parts a Markdown text into its frontmatter, if it has any, and its body. An error begins with its line.
---@param markdown string
---@return table fields
---@return string body
---@return selkie.FrontmatterFault[] faults
function text.frontmatter(markdown) end

---As `rank`, but by meaning too if an embedding model is named. The texts' vectors are kept in the store.
---@param query string
---@param texts string[]
---@param limit? integer 10.
---@return integer[]
function text.search(query, texts, limit) end

---The indexes of the texts that best match, by the ranking of skill search.
---@param query string
---@param texts string[]
---@param limit? integer 10.
---@return integer[]
function text.rank(query, texts, limit) end

---The name that is spelt most like `wanted`, if any is close.
---@param wanted string
---@param names string[]
---@return string?
function text.closest(wanted, names) end

---The text of each page of a PDF. A scanned page has none.
---@param bytes string
---@return string[]
function text.pdf(bytes) end

---Markdown as HTML that runs nothing and loads nothing. HTML in it stays text, and an image becomes a link.
---@param markdown string
---@return string
function text.html(markdown) end

---HTML as Markdown.
---@param html string
---@return string
function text.markdown(html) end

---Times, as seconds since 1970.
---@class selkie.time
local time = {}

---Now, with a fraction.
---@return number
function time.now() end

---Reads a time such as `2030-01-31 09:00`, with or without an offset.
---@param written string
---@param zone? string
---@return number
function time.parse(written, zone) end

---The first time after `after` that a cron expression matches.
---@param cron string
---@param after number
---@param zone? string
---@return number
function time.next(cron, after, zone) end

---Messages for the user. They are events, which the command line shows on standard error.
---@class selkie.log
local log = {}

---Shown only when SELKIE_DEBUG is set.
---@param ... any
function log.debug(...) end

---Information.
---@param ... any
function log.info(...) end

---A warning.
---@param ... any
function log.warn(...) end

---An error. It raises nothing.
---@param ... any
function log.error(...) end

---A progress bar, which goes when `done` reaches `total`.
---@param label string
---@param done integer
---@param total integer
function log.progress(label, done, total) end

---What a test gets from `require("selkie.test")`.
---@class selkie.Test
---@field requests table[] What the model has been sent, as Chat Completions.
---@field replies? fun(replies: selkie.ScriptedReply[]|fun(last: string, request: table): selkie.ScriptedReply) Sets what the model says.
---@field replay? fun(path: string) Answers every request from a recording beside the test.
---@field approve? fun(answer: string?): selkie.Question[] Answers the gate, which otherwise refuses. The list fills with its questions.
---@field call? fun(name: string, args: table?): string A tool's output. A failure raises.
---@field run? fun(path: string, ...: string): string, any Runs a script beside the test, and gives what it printed and returned.
---@field equal? fun(actual: any, expected: any) Compares tables by content.
---@field contains? fun(text: string, part: string)
---@field raises? fun(fn: function, part: string)

---@alias selkie.ScriptedReply string|{ text: string?, data: any, call: string?, args: table?, calls: table[]? }
