---@meta

---Files. Paths start in the workspace, and `~` is the home folder. These do not pass the gate.
---Other tasks run while a file is written, but none can read it then. So reading a file and then writing it, with no
---other wait in between, loses no other task's change.
---@class selkie.fs
local fs = {}

---A file's bytes, up to 1 GiB.
---@param path string
---@return string
function fs.read(path) end

---The first bytes of a file.
---@param path string
---@param bytes integer
---@return string
function fs.head(path, bytes) end

---A file's text, with any byte-order mark honoured and CRLF made LF.
---@param path string
---@param options? { project: boolean? } With `project`, an untrusted project's file may not lead outside it or to a secret.
---@return string
function fs.text(path, options) end

---For each path, the files at or below it, in order, with links followed. Ignored and hidden files are among them.
---@param paths string[]
---@return string[][]
function fs.walk(paths) end

---Whether a glob covers a path, as the `path` of a rule would.
---@param path string
---@param glob string
---@return boolean
function fs.matches(path, glob) end

---Whether a file is a secret, or the `path` of an ask or block rule covers it.
---@param path string
---@return boolean
function fs.guarded(path) end

---Whether a project's settings, hook, command or instruction file, or each one in a folder, is as `selkie trust` saw it.
---@param path string
---@return boolean
function fs.trusted(path) end

---Replaces a file atomically, keeping its mode, and makes missing folders. In a tool that declares `writes`, it can be undone.
---@param path string
---@param text string
function fs.write(path, text) end

---@class selkie.Edited
---@field count integer How many places were changed.
---@field diff string
---@field loose? boolean Whether some `old` was found only with other white space.

---Replaces text, with either line ending, and changes no other byte. It raises if `old` is not there, or is there
---more than once without `all`. If whole lines differ from `old` only in their indentation or trailing space, and in just
---one place, they are replaced and `new` is indented as they were. Selkie's processes take turns at a file, so no edit is
---lost. It can be undone as `write` can.
---@param path string
---@param old string
---@param new string
---@param options? { all: boolean?, dry_run: boolean? } With `dry_run`, the file stays as it is.
---@return selkie.Edited
function fs.edit(path, old, new, options) end

---@class selkie.Replacement
---@field old string
---@field new string
---@field all? boolean

---Makes several edits in order, each on what those before it have left. If one fails, the file stays as it is.
---@param path string
---@param edits selkie.Replacement[]
---@param options? { dry_run: boolean? }
---@return selkie.Edited
function fs.edit_many(path, edits, options) end

---Adds whole lines to the end of an existing file, with the file's line ending. It is as safe as `edit`.
---@param path string
---@param text string
---@param options? { dry_run: boolean? }
---@return selkie.Edited
function fs.append(path, text, options) end

---A part of a text file of any size.
---@param path string
---@param range? { line: integer?, column: integer?, lines: integer?, bytes: integer? }
---@return { text: string, next: { line: integer, column: integer }? }
function fs.page(path, range) end

---@class selkie.Image
---@field media_type string
---@field data string In base64.

---A picture of up to 50 MiB, for a tool's result. It is scaled to fit before a model sees it.
---@param path string
---@return selkie.Image
function fs.image(path) end

---@class selkie.Stat
---@field kind "file"|"folder"|"other"
---@field size integer
---@field modified number

---Nil if there is no such file.
---@param path string
---@return selkie.Stat?
function fs.stat(path) end

---The names in a folder, sorted.
---@param path string
---@return string[]
function fs.list(path) end

---Removes a file, a link or an empty folder. It can be undone as `write` can.
---@param path string
function fs.remove(path) end

---The absolute path, with links followed.
---@param path string
---@return string
function fs.resolve(path) end

---Whether a file is in the workspace, is no secret, and no rule might keep it from `read_file`.
---@param path string
---@return boolean
function fs.unguarded(path) end

---Where to look. Secrets and untracked files that git ignores are left out. Inside a tool, so is what ask and block rules keep from it.
---@class selkie.Where
---@field path? string The default is the workspace.
---@field tool? string Also leaves out what rules keep from this tool.

---@class selkie.FindOptions: selkie.Where
---@field limit? integer The most items; 1,000, or 200 in a tree.

---@class selkie.GrepOptions: selkie.FindOptions
---@field glob? string
---@field ignore_case? boolean
---@field width? integer The bytes kept of a line, around its first match; 400.
---@field context? integer Lines to give before and after each match, up to 100.
---@field first_only? boolean Stops at each file's first match.

---@class selkie.Found
---@field items any[] The first, in order of path.
---@field total integer How many match in all.
---@field binary? string[] The binary files that match. They give no lines.

---@class selkie.FoundLine
---@field path string
---@field line integer
---@field text string
---@field context? boolean Whether it only stands near a match.

---Files by glob. The items are paths.
---@param glob string
---@param options? selkie.FindOptions
---@return selkie.Found
function fs.find(glob, options) end

---Lines by regex. Each item is a `selkie.FoundLine`.
---@param pattern string
---@param options? selkie.GrepOptions
---@return selkie.Found
function fs.grep(pattern, options) end

---An outline of a folder, which takes no longer for a large one. Folders are opened level by level while their entries fit
---the limit. One that stays closed is listed with a slash at its end, as hidden folders and a build's output always are.
---@param options? selkie.FindOptions
---@return { items: string[], cut: boolean } tree `cut` says that the folder itself has more entries.
function fs.tree(options) end

---@class selkie.GitState
---@field branch? string
---@field operation? string What is unfinished, such as `merge` or `rebase`.
---@field unstaged? string[] The tracked files that differ from the index. It is missing past about 5,000 tracked files.

---@class selkie.GitOptions: selkie.Where
---@field unstaged? boolean Whether to look for unstaged changes, which means looking at every tracked file; true.

---The state of the repository that holds a folder, or nil. Git is not run.
---@param options? selkie.GitOptions
---@return selkie.GitState?
function fs.git(options) end

---Waits for a lock that other processes respect too.
---@param path string
---@return selkie.Lock
function fs.lock(path) end

---@class selkie.Lock
local Lock = {}

---Lets go. `<close>` does too.
function Lock:release() end

---Programs, by argument list and never through a shell. Whatever one leaves running ends with it.
---@class selkie.process
local process = {}

---@class selkie.WaitOptions
---@field timeout? number Seconds, after which it is stopped.
---@field on_output? fun(text: string)

---@class selkie.RunOptions: selkie.WaitOptions
---@field cwd? string
---@field env? table<string, string> Is added to the environment.
---@field stdin? string
---@field merge? boolean Puts standard error into standard output.
---@field limit? integer Bytes kept of each stream, head and tail; 64 MiB.
---@field sandbox? "read"|"write"|"full" `full` only takes API keys out of the environment. Only a tool's own `call.sandbox` has a snapshot and a network.

---@class selkie.Ended
---@field success boolean
---@field status integer 128 and the signal's number if a signal ended it.
---@field stdout string
---@field stderr string
---@field timed_out boolean
---@field cut boolean Whether output was over the limit.
---@field stopped selkie.Stop[]

---Something that the sandbox kept a program from.
---@class selkie.Stop
---@field kind "read_only"|"outside"|"cache"|"git"|"git_settings"|"protected"|"guarded"|"large"|"secret"|"hidden"|"direct"|"offline"|"refused"|"unreachable"
---@field what string The path or the address. For the last two kinds, the reason follows it.

---Runs a program to its end.
---@param argv (string|number)[]
---@param options? selkie.RunOptions
---@return selkie.Ended
function process.run(argv, options) end

---Starts a program. It takes the options of `run`, less those of `wait`.
---@param argv (string|number)[]
---@param options? selkie.RunOptions
---@return selkie.Process
function process.start(argv, options) end

---Starts untrusted Lua in a confined child, where it can call only what the model could.
---@param code string
---@param options? { name: string?, args: table?, limit: integer? }
---@return selkie.Process
function process.lua(code, options) end

---Where a program is on the PATH.
---@param name string
---@return string?
function process.which(name) end

---@class selkie.Process
---@field pid integer
local Process = {}

---Waits for its end.
---@param options? selkie.WaitOptions
---@return selkie.Ended
function Process:wait(options) end

---Its standard output from a cursor on.
---@param cursor? integer
---@return string text
---@return integer cursor
function Process:read(cursor) end

---Nil while it runs.
---@return integer?
function Process:status() end

---What the sandbox has kept it from so far.
---@return selkie.Stop[]
function Process:stopped() end

---Ends it and all that it started. `<close>` does too.
function Process:stop() end

---Processes in the background, under names.
---@class selkie.jobs
local jobs = {}

---@class selkie.JobOptions
---@field name? string Only one job of a name runs at a time.
---@field exclusive? string A group of which only one job runs at a time.
---@field replace? boolean Stops the job that is in the way.
---@field what? string For listings.

---@class selkie.Job
---@field id string
---@field name? string
---@field what string
---@field running boolean
---@field status? integer
---@field stopped selkie.Stop[]

---Calls `launch` once there is room, and keeps its process.
---@param options selkie.JobOptions
---@param launch fun(): selkie.Process
---@return selkie.Job
function jobs.start(options, launch) end

---All jobs.
---@return selkie.Job[]
function jobs.list() end

---A job's output from a cursor on.
---@param job string Its id or name.
---@param cursor? integer
---@return string text
---@return integer cursor
---@return selkie.Job job
function jobs.tail(job, cursor) end

---Stops a job and waits for its end.
---@param job string
---@return selkie.Job
function jobs.stop(job) end

---HTTP.
---@class selkie.http
local http = {}

---@class selkie.RequestOptions
---@field method? string GET, or POST if there is a body.
---@field headers? table<string, string> They are dropped on a redirect to another origin.
---@field query? table<string, string|number>
---@field body? string
---@field json? any A body to send as JSON.
---@field timeout? number Seconds for the head, and again for the body; 60.
---@field limit? integer The most bytes of body; 32 MiB.
---@field to? string A file to download the body to, with a progress bar.
---@field direct? boolean Passes by any proxy.
---@field gated? boolean In a tool: has the gate judge each new host and each private address.

---@class selkie.Response
---@field success boolean Whether the status is 2xx.
---@field status integer
---@field headers table<string, string> By lower-case name.
---@field body string
---@field url string After redirects.

---Sends a request. A status such as 404 is returned, not raised.
---@param url string
---@param options? selkie.RequestOptions
---@return selkie.Response
function http.request(url, options) end

---Serves on 127.0.0.1 while other code waits. Without a handler it only finds a free port.
---@param port integer 0 for any.
---@param handler? fun(request: { method: string, path: string, query: string, headers: table, body: string }): table? Returns `status`, `headers` and `body`.
---@return selkie.Server
function http.serve(port, handler) end

---@class selkie.Server
---@field port integer
---@field url string
local Server = {}

---Stops serving. `<close>` does too.
function Server:stop() end

---JSON values by key, shared safely between processes. A write is on disk when it returns.
---@class selkie.Store
local Store = {}

---Nil if there is no value.
---@param key string
---@return any
function Store:get(key) end

---Nil deletes.
---@param key string
---@param value any
function Store:set(key, value) end

---Removes a value.
---@param key string
function Store:delete(key) end

---Replaces a value atomically. No lock is held while `fn` runs, so it may run again.
---@param key string
---@param fn fun(old: any): any
---@return any new
function Store:update(key, fn) end

---The values whose keys start with `prefix`.
---@param prefix? string
---@return table<string, any>
function Store:list(prefix) end

---The store of that name, which all workspaces share.
---@param name string
---@return selkie.Store
function Store:open(name) end

---CSV files, as spreadsheets save and open them.
---@class selkie.csv
local csv = {}

---@class selkie.CsvReadOptions
---@field delimiter? string The default is found from the file.
---@field header? integer|string[]|boolean The header's number among the rows that are not empty, or names for a file without one. With false, rows are lists.
---@field encoding? string Such as `windows-1252`. The default is UTF-8, or what a byte-order mark says.

---@class selkie.CsvWriteOptions
---@field columns? string[] The keys to write, in order.
---@field delimiter? string A comma, or a tab for a `.tsv` file.
---@field bom? boolean Begins with a byte-order mark, which Excel needs to read UTF-8.

---All rows, keyed by the header. Every cell is a string.
---@param path string
---@param options? selkie.CsvReadOptions
---@return table[] rows
---@return string[]? columns
function csv.read(path, options) end

---An iterator over the same rows, which holds only a few at a time.
---@param path string
---@param options? selkie.CsvReadOptions
---@return fun(): table?
function csv.rows(path, options) end

---Replaces a file atomically. A text that would be a formula gets an apostrophe in front, and a table is written as JSON.
---@param path string
---@param rows table[]|fun(): table? Keyed by column, or lists. A function is called until it gives nil.
---@param options? selkie.CsvWriteOptions
function csv.write(path, rows, options) end

---Opens a file to read it in batches.
---@param path string
---@param options? selkie.CsvReadOptions
---@return selkie.CsvReader
function csv.reader(path, options) end

---Begins a file that is written in batches of lists.
---@param path string
---@param options? { delimiter: string?, bom: boolean? }
---@return selkie.CsvWriter
function csv.writer(path, options) end

---@class selkie.CsvReader
---@field columns? string[]
local CsvReader = {}

---The next rows. The list is empty at the end.
---@return table[]
function CsvReader:read() end

---@class selkie.CsvWriter
local CsvWriter = {}

---Adds rows.
---@param rows any[][]
function CsvWriter:write(rows) end

---Puts the file in place.
function CsvWriter:finish() end

---Leaves the file as it was. `<close>` does too.
function CsvWriter:discard() end

---MCP servers.
---@class selkie.mcp
local mcp = {}

---@class selkie.McpServer
---@field command? string Strings may hold `${VARIABLE}` or `${VARIABLE:-default}`.
---@field args? string[]
---@field env? table<string, string>
---@field cwd? string
---@field url? string For streamable HTTP.
---@field type? "stdio"|"http"|"sse" Give `sse` for a URL that speaks the older transport.
---@field oauth? { clientId: string?, clientSecret: string?, callbackPort: integer?, scopes: string? } For a login with a client that was registered by hand.
---@field headers? table<string, string>
---@field description? string Its line in the catalog.
---@field timeout? number Seconds for each request; 60.
---@field disabled? boolean
---@field includeTools? string[] Only these of its tools are offered.
---@field excludeTools? string[] These of its tools are left out.

---Makes a server a hidden capability that starts at first use.
---@param name string
---@param server selkie.McpServer
function mcp.add(name, server) end

---Adds the servers in a JSON file's `mcpServers`.
---@param path string
function mcp.load(path) end

---@class selkie.ListedServer
---@field name string
---@field state "running"|"not started"|"wants a login"
---@field url? string
---@field command? string

---The servers that have been added.
---@return selkie.ListedServer[]
function mcp.list() end

---Logs in to a server in the user's browser, and stores the tokens.
---@param name string
function mcp.login(name) end

---Deletes the tokens that are stored for a URL.
---@param url string
---@return boolean existed
function mcp.forget(url) end

---Begins a login, for a program that shows the page and takes the answer itself.
---@param request { url: string, redirect: string, client_id: string?, client_secret: string?, scope: string? }
---@return selkie.Authorization
function mcp.authorize(request) end

---Connects to a server directly, without the gate. `on_question` gets an elicitation and returns its result.
---@param server { argv: string[]?, env: table?, cwd: string?, url: string?, sse: boolean?, headers: table?, timeout: number?, on_change: function?, on_question: function? }
---@return selkie.McpConnection? connection Nil if the server wants a login.
function mcp.connect(server) end

---@class selkie.Authorization
---@field url string The page on which the user logs in.
local Authorization = {}

---Takes the address that the browser was sent back to, and stores the tokens.
---@param url string
function Authorization:finish(url) end

---@class selkie.McpConnection
local McpConnection = {}

---All pages of its tools, in the protocol's form.
---@return table[]
function McpConnection:tools() end

---A result in the protocol's form.
---@param name string
---@param args table
---@return table
function McpConnection:call(name, args) end

---All pages of its prompts.
---@return table[]
function McpConnection:prompts() end

---A prompt's messages, in the protocol's form.
---@param name string
---@param args table<string, string>
---@return table
function McpConnection:prompt(name, args) end

---All pages of its resources.
---@return table[]
function McpConnection:resources() end

---All pages of its resource templates.
---@return table[]
function McpConnection:templates() end

---A resource's contents, in the protocol's form.
---@param uri string
---@return table
function McpConnection:read(uri) end

---What the server said of itself, such as its `capabilities` and `instructions`.
---@return table
function McpConnection:info() end

---Ends the connection.
function McpConnection:close() end

---Whether the server has gone.
---@return boolean
function McpConnection:closed() end

---Jobs that `selkie daemon` runs.
---@class selkie.schedule
local schedule = {}

---One of `at`, `every` and `cron`, and one of `prompt`, `script`, `tool` and `event`.
---@class selkie.ScheduledJob
---@field name string
---@field at? string|number A local time, or seconds since 1970.
---@field every? number Seconds.
---@field cron? string
---@field zone? string Such as `Europe/Oslo`; the system's.
---@field prompt? string
---@field script? string Runs as `selkie run` does.
---@field tool? string
---@field event? string Is emitted in the daemon.
---@field args? table For the script, tool or event.
---@field model? string
---@field timeout? number Seconds; 3,600.
---@field workspace? string The folder in which a job of this name was first added.
---@field due? number Set by Selkie.
---@field results? { time: number, success: boolean, output: string }[] Set by Selkie: the last five, the latest first.
---@field version? integer Set by Selkie.

---Adds a job, or replaces the one of its name. Adding the same job again changes nothing.
---@param job selkie.ScheduledJob
---@return selkie.ScheduledJob
function schedule.add(job) end

---All jobs.
---@return selkie.ScheduledJob[]
function schedule.list() end

---Removes a job.
---@param name string
---@return boolean existed
function schedule.remove(name) end

---Runs jobs as they fall due, and never returns. It is the daemon's loop.
---@param command string[] How to start Selkie.
---@param model? string For the jobs that name none.
function schedule.run(command, model) end
