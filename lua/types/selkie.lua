---@meta selkie

---The same module serves init.lua, plugins, scripts, the REPL and host programs. A function that waits looks
---synchronous. Misuse and failure raise a string; `selkie.call` alone returns its failure.
---@class selkie
---@field version string Selkie's version.
---@field platform string `linux` or `macos`.
---@field folders selkie.Folders Where things are.
---@field store selkie.Store This workspace's store.
---@field context selkie.context
---@field csv selkie.csv
---@field fs selkie.fs
---@field http selkie.http
---@field jobs selkie.jobs
---@field json selkie.json
---@field log selkie.log
---@field mcp selkie.mcp
---@field process selkie.process
---@field schedule selkie.schedule
---@field sessions selkie.sessions
---@field skills selkie.skills
---@field text selkie.text
---@field time selkie.time
---@field ui selkie.ui
local selkie = {}

---@class selkie.Folders
---@field workspace string The folder that Selkie works in.
---@field project string[] The folders from the git root down to the workspace.
---@field home string The user's home folder.
---@field config string Holds init.lua, skills/, caps/ and lua/.
---@field data string Holds sessions and the store.

---@alias selkie.Mode "auto"|"ask"|"plan"

---@alias selkie.Effort "default"|"off"|"low"|"medium"|"high"|"max"

---Folders and variables to add to the sandbox. `env` lists the names to pass on, or maps names to values.
---@class selkie.SandboxSettings
---@field read? string[] Readable, but for their secrets.
---@field write? string[] Also writable, with write access. No snapshot holds them.
---@field env? string[]|table<string, string>

---@class selkie.Settings
---@field mode? selkie.Mode The default mode, unless `--mode` names one.
---@field sandbox? selkie.SandboxSettings
---@field model? string The default model, as `provider/name`.
---@field embedding_model? string The model for `selkie.embed`. With one, skills and memory are searched by meaning too.
---@field effort? selkie.Effort How hard models think, unless `--effort` or a session names an effort.
---@field keys? "emacs"|"vi" The REPL's key bindings.
---@field claude_files? boolean With false, CLAUDE.md files and .claude folders are not read.
---@field approve? fun(question: selkie.Question): string|boolean|nil, string? Answers the gate in the user's place: `once`, `session` or `always`. Anything else is no, with an optional reason.
---@field prompt? fun(question: string, choices: string[]): string? Answers `selkie.prompt`, and so the model's questions, in the user's place.

---@class selkie.Question
---@field tool string
---@field args table
---@field preview string The command or the diff.
---@field reasons string[]
---@field keeps string[] What a lasting answer would allow.
---@field session? string

---Changes the settings that are given.
---@param settings selkie.Settings
function selkie.setup(settings) end

---Whether CLAUDE.md files and .claude folders are read.
---@return boolean
function selkie.reads_claude_files() end

---@class selkie.Package
---@field name string
---@field folder string
---@field skills string[] Folders.
---@field commands string[] Folders or files.
---@field agents string[] Folders or files.
---@field hooks (string|table)[] JSON files, or the settings themselves.
---@field servers (string|table)[] JSON files, or the settings themselves.
---@field problem? string Why its manifest cannot be read.

---The installed packages, in order of name.
---@return selkie.Package[]
function selkie.packages() end

---The mode of calls outside a session, and of sessions that have none of their own.
---@return selkie.Mode
function selkie.mode() end

---@class selkie.Provider
---@field name string What comes before the slash in a model's name.
---@field extends? string|false The preset whose fields it starts from. The default is the preset of its name, if there is one.
---@field api? "chat"|"responses"|"anthropic" The default is `chat`.
---@field base_url? string Ends where /chat/completions, /responses or /messages begins.
---@field api_key_env? string The variable that holds the key.
---@field api_key? selkie.KeySource The key, or a function or command that gives it and is asked again when the server refuses it.
---@field reveal? "native"|"bridge"|"append" The default is `bridge`.
---@field context_window? integer In tokens.
---@field max_tokens? integer The most in one reply.
---@field idle_timeout? number Seconds of silence before a retry; 300.
---@field retries? integer How often a failed request is sent again, in place of the usual numbers.
---@field direct? boolean Passes by any proxy.
---@field headers? table<string, string>
---@field body? table More fields for each request, such as `temperature`. `selkie.json.null` takes one out.
---@field prices? selkie.Prices
---@field long_prices? selkie.Prices The prices of a request with more than `long_input` tokens.
---@field long_input? integer
---@field efforts? table<selkie.Effort, table> The efforts that its models take, and the fields that each adds to the body.
---@field quirks? selkie.Quirks
---@field detect? fun(named: boolean, provider: selkie.Provider): string? Gives a model if this provider is usable. `named` is true if the user gave the provider's name alone.
---@field prepare? fun(model: string, provider: selkie.Provider): table? Gives fields that differ for one model. `false` unsets one.
---@field models? fun(provider: selkie.Provider, all: boolean): selkie.ListedModel[] Lists its models. The default asks the server's `/models`.

---@alias selkie.KeySource string|string[]|{ command: string|string[] }|fun(): string

---Dollars for a million tokens.
---@class selkie.Prices
---@field input number
---@field cached? number Read from the cache. The default is the price of input.
---@field cache_write? number Written to the cache. The default is the price of input.
---@field output number

---How a server departs from its API.
---@class selkie.Quirks
---@field path? string Stands in for `chat/completions`, `responses` or `messages`.
---@field bearer? boolean On Messages, sends the key as a bearer token.
---@field mark_last_block? boolean On Messages, puts the cache mark on the last block, for servers that take none at the top.
---@field max_tokens_field? string On Chat Completions, the name of `max_tokens`.
---@field assistant_fields? table On Chat Completions, fields for each assistant message that lacks them.
---@field call_fields? table Likewise, for each message's first tool call.
---@field reply_after_results? string On Chat Completions, an assistant message to put between tool results and a user message.
---@field reasoning_tag? string On Chat Completions, the tag around reasoning at the start of a reply; `think`.
---@field max_repeated_calls? integer On Chat Completions, ends a reply that makes one call more often than this.
---@field finish_reasons? string[] On Chat Completions, more reasons with which a reply is whole.
---@field call_ids? string A regex. A call's id that does not match is sent as nine letters and digits.
---@field unsupported_keywords? string[] Keywords to move from tool schemas into their descriptions. `$ref` is inlined, and `const` becomes `enum`.
---@field string_enums? boolean Does the same with an `enum` that holds anything but strings.
---@field errors? table<string, selkie.ErrorMeaning> Phrases in its errors, and what they mean.
---@field advice? { unreachable: string?, key: string?, model: string? } The next step to name in each of these errors.

---@alias selkie.ErrorMeaning "bad_call"|"credit"|"key"|"overflow"|"busy"|"filter"|"model"|"images"|"reasoning"|"effort"|"passing"

---Adds a model server. It extends a preset of its name, and replaces an earlier provider of yours.
---@param provider selkie.Provider
function selkie.provider(provider) end

---A field is missing where it is not known.
---@class selkie.ListedModel
---@field name string
---@field id? string `provider/name`, set by Selkie.
---@field context_window? integer
---@field max_tokens? integer
---@field prices? selkie.Prices
---@field tools? boolean
---@field images? boolean
---@field reasoning? boolean

---The models that you have a key or a running server for. Each word of `query` must be a part of a model's id, or be
---`tools`, `images` or `reasoning`.
---@param query? string
---@param options? { all: boolean? } With `all`, the rest of the table of models too.
---@return selkie.ListedModel[]
function selkie.models(query, options) end

---One vector for each text, from a provider's `/embeddings` endpoint.
---@param texts string[]
---@param options? { model: string? } The default is the `embedding_model` setting.
---@return number[][]
function selkie.embed(texts, options) end

---From now on, writes each request and its answer to a recording, as `--record` does.
---@param path string
function selkie.record(path) end

---From now on, answers every request from a recording, as `--replay` does.
---@param path string
function selkie.replay(path) end

---@class selkie.Rule
---@field action "allow"|"ask"|"block"
---@field tool? string A name, or a start that ends in `*`.
---@field command? string A command's first words, or `*` for every command.
---@field path? string A glob, as in .gitignore. It may start with `~/`.
---@field only? "reads"|"writes" Limits a rule with `path` to that use. An allow rule then opens no secret and no protected file.
---@field host? string A name, perhaps with a port or a leading `*.`.
---@field pattern? string A regex for the command, or else for the tool's name and arguments.
---@field access? "write"|"full" The most that an allowed command gets; `write` in a rule with `command`.
---@field unless_undoable? boolean Makes an ask or block rule pass over a command whose changes a rewind can take back.
---@field reason? string

---Adds a rule to the gate. It applies where all its fields match, and the strictest rule wins.
---@param rule selkie.Rule
---@return fun() off Takes it off again.
function selkie.rule(rule) end

---What a call does, by its tool's declared effects. A `tool_call` hook finds it in `event.effects`.
---@class selkie.CallEffects
---@field read_only boolean Whether the tool changes nothing. A tool that declares no effects may change anything.
---@field reads string[] Paths.
---@field writes string[] Paths.
---@field commands string[]
---@field access? "read"|"write"|"full" What the commands ask for, if anything.
---@field unlocks string[] The hidden files that they ask for.
---@field urls string[]
---@field asks? string Why every call needs consent.

---Adds a hook, or a handler of a custom event. The name `event` gives every event that `--json` would print.
---@param name string
---@param handler fun(event: any): any
---@return fun() off Takes it off again.
function selkie.on(name, handler) end

---Runs the handlers of a custom event in turn.
---@param name string
---@param payload? any
---@return integer handlers
function selkie.emit(name, payload) end

---Asks the user. Gives nil at once if nobody is there.
---@param question string
---@param choices? string[]
---@return string? answer
function selkie.prompt(question, choices) end

---Reads skills and plugins again. What is broken stays as it was.
---@param options? { init: boolean? } With `init`, init.lua too. It raises if that fails, and the old set-up stays.
function selkie.reload(options) end

---@class selkie.Command
---@field name string Without the slash.
---@field description? string
---@field run fun(text: string, session: selkie.Session): string|selkie.CommandResult|nil A string is printed.
---@field complete? fun(text: string, session: selkie.Session): string[] Gets what stands before the word being completed.
---@field at_once? boolean Whether it runs during a turn, and does not wait for the end. Only `text` and `ask` then have an effect.

---@class selkie.CommandResult
---@field text? string Is printed.
---@field diff? string Is printed in colours.
---@field ask? string Is sent to the model.
---@field draft? string Goes into the input line.
---@field session? selkie.Session Becomes the REPL's.
---@field exit? boolean

---Adds a command to the REPL, or replaces the one of its name.
---@param command selkie.Command
function selkie.command(command) end

---The commands, by name.
---@return table<string, selkie.Command>
function selkie.commands() end

---@class selkie.Tool
---@field name string
---@field description string
---@field parameters? table A JSON Schema, or a flat map of name to `{ type, description, required }`.
---@field effects? table|"read_only" What the gate should know of its arguments.
---@field idempotent? boolean Whether it may be tried again after it has changed something.
---@field lenient? boolean Whether a schema that cannot be compiled lets all arguments through, for `run` to judge.
---@field run fun(args: table, call: selkie.Call): any, any Returns text, data, a `selkie.ToolResult`, or nil and a reason.
---@field preview? fun(args: table): string? What the user is shown when asked about a call.

---@class selkie.ToolSpec
---@field name string
---@field description string
---@field parameters table

---@class selkie.ToolResult
---@field success? boolean
---@field output? string
---@field error? string
---@field refusal? "unknown_tool"|"wrong_arguments"|"blocked"|"denied"|"unattended"|"too_long" Set by Selkie, if the failure is its refusal and not the tool's own.
---@field images? selkie.Image[] For the model.
---@field diff? string For the user.

---Adds a tool that is always visible.
---@param tool selkie.Tool
function selkie.tool(tool) end

---@class selkie.Capability
---@field name string
---@field description string Its line in the catalog.
---@field instructions? string What activation tells the model.
---@field visible? boolean
---@field tools selkie.Tool[]|fun(): selkie.Tool[], string? A function is called at first use; its tools' names must start with `name_`. It may also return more instructions.

---Adds a hidden capability, with the skill that reveals it.
---@param capability selkie.Capability
---@return fun() relist Has `tools` called again.
function selkie.capability(capability) end

---All capabilities, with the tools that are known without starting anything.
---@return { name: string, visible: boolean, tools: selkie.ToolSpec[] }[]
function selkie.capabilities() end

---Calls any tool, hidden or not, through the hooks and the gate. The output is whole, up to 64 MiB; a longer one is a failure.
---@param name string
---@param args? table
---@return selkie.ToolResult
function selkie.call(name, args) end

---@class selkie.SessionOptions
---@field name? string Goes on with the session of this name, or starts it.
---@field model? string
---@field effort? selkie.Effort
---@field mode? selkie.Mode
---@field system? string Stands in for the built-in opening of a new session's system prompt.
---@field skills? string[] Are activated.
---@field tools? string[] The tools and capabilities that a new session starts with, in place of the usual ones.
---@field max_steps? integer Requests in one turn.
---@field max_tokens? integer Tokens in one turn, sent and generated.
---@field max_cost? number Dollars for all its turns from now on, with those of its forks and sub-agents.

---Opens a session.
---@param options? selkie.SessionOptions
---@return selkie.Session
function selkie.session(options) end

---@class selkie.MapOptions
---@field limit? integer How many run at once; 16.
---@field checkpoint? string Keeps finished items and the model's answers under this name until all are done. Items and results must be JSON values.
---@field max_cost? number Dollars for all items. Past it no item begins, and the map raises.
---@field on_error? "raise"|"collect" With `collect`, a failed item's result is false and the errors are returned too.

---Runs `fn` on each item concurrently.
---@generic T, R
---@param items T[]
---@param fn fun(item: T, index: integer): R
---@param options? selkie.MapOptions
---@return R[] results In the order of the items.
---@return table<integer, string>? errors By index.
function selkie.map(items, fn, options) end

---Starts a function in the background. It runs while other code waits, and ends with Selkie at the latest.
---@param fn function
---@param ... any
---@return selkie.Task
function selkie.spawn(fn, ...) end

---Runs the tasks that are ready, for about 2 ms at most, and never waits. A host with its own loop calls it each frame.
---@return boolean has_more Whether it ran out of time.
function selkie.poll() end

---A file descriptor that is readable whenever `selkie.poll` has something to do.
---@return integer
function selkie.descriptor() end

---Waits.
---@param seconds number
function selkie.sleep(seconds) end

---@class selkie.Task
local Task = {}

---Waits for the function's results, or raises its error.
---@return any ...
function Task:await() end

---Whether it has ended.
---@return boolean
function Task:done() end

---Stops it where it waits. `<close>` does too.
function Task:cancel() end

---@class selkie.Plugin
---@field name? string
---@field tools? string[] For `skill check`.
---@field init? fun(ctx: selkie.PluginContext)
---@field execute? fun(tool: string, args: table, call: selkie.Call): any, any Returns what a tool's `run` does.
---@field preview? fun(tool: string, args: table): string?
---@field destroy? fun()

---@class selkie.PluginContext
---@field plugin_dir string The plugin/ folder.
---@field skill_dir string The folder of its SKILL.md.
---@field workspace_root string
---@field store selkie.Store The plugin's own.

---What a tool is told of the call that it runs.
---@class selkie.Call
---@field id string
---@field session? selkie.Session
---@field caller "model"|"script" The model's own Lua counts as the model. A client of `selkie mcp serve` counts as a script.
---@field limit integer The most bytes of output that reach the caller.
---@field whole boolean Whether the caller is a program. It needs all of the output or a failure, never a page or an excerpt.
---@field sandbox? "read"|"write"|"full" What the gate gave its commands.
local Call = {}

---Shows output while the call runs.
---@param text string
function Call:progress(text) end

---Whether nobody waits for the result any more. A cancelled call also stops where it waits.
---@return boolean
function Call:cancelled() end

return selkie
