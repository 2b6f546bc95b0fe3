---@meta

---A conversation. It is the same table wherever it is handed to you.
---@class selkie.Session
---@field name string
---@field workspace string The folder in which it was begun.
---@field parent? string The session whose tool call made this one.
---@field restricted boolean Whether it was given a list of `tools`.
local Session = {}

---@class selkie.AskOptions
---@field images? string[] Paths of PNG, JPEG, GIF or WebP files.
---@field schema? table A JSON Schema that the answer must match.
---@field retries? integer How often a wrong answer goes back to the model; 3.
---@field on_text? fun(text: string) Gets replies as they stream. After a network retry the text starts again.
---@field max_steps? integer
---@field max_tokens? integer
---@field max_cost? number Dollars for this turn.

---@class selkie.Reply
---@field text string
---@field data? any The checked answer, if there was a schema.
---@field usage selkie.Usage
---@field steps integer
---@field cut boolean Whether the model's token limit cut the text short.

---@class selkie.Usage
---@field input_tokens integer Cached ones included.
---@field cached_tokens integer Read from the cache.
---@field cache_write_tokens integer Written to it, where the provider tells.
---@field output_tokens integer
---@field cost? number In dollars, where prices are known.
---@field context? integer The size of the context now. Only `session:usage` has it.
---@field window? integer Likewise, if it is known.

---@class selkie.Message
---@field role "user"|"assistant"|"tool"
---@field text string All that the model reads, with the notes of Selkie and its context providers.
---@field words? string The part of a `user` message that the user wrote, if any.
---@field calls? { id: string, name: string, args: table }[]
---@field call_id? string
---@field success? boolean

---Runs a turn, and then one for each message that has been queued meanwhile. The reply is the first turn's.
---@param text string
---@param options? selkie.AskOptions
---@return selkie.Reply
function Session:ask(text, options) end

---Has a message go in before the running turn's next request. If no turn is running, it goes in with the next one.
---@param text string
function Session:steer(text) end

---Has a message start a turn of its own, after the running one or the next.
---@param text string
function Session:queue(text) end

---@class selkie.Waiting
---@field kind "steer"|"queue"
---@field text string

---The messages that have not gone in yet. They stay if a turn fails or is stopped, and are not stored.
---@return selkie.Waiting[]
function Session:waiting() end

---Removes the messages that have not gone in yet, and gives them.
---@return selkie.Waiting[]
function Session:take_back() end

---Reveals a skill's tools. Its text enters the history as the result of the tool that returns it, or else as a user message.
---@param name string
---@param arguments? string They fill in the skill's `$ARGUMENTS`.
---@return string text
function Session:activate(name, arguments) end

---Gives the model a note with its next request. It starts no turn, and is stored only when it is sent.
---@param note string
function Session:tell(note) end

---Adds a rule that holds until the end of the running turn, or else of the next. It holds for sub-agents too.
---@param rule selkie.Rule
---@return fun() off Takes it off earlier.
function Session:rule(rule) end

---Hides a skill's tools again.
---@param name string
function Session:deactivate(name) end

---The active skills.
---@return string[]
function Session:skills() end

---The tools that the model can call now.
---@return string[]
function Session:tools() end

---Like `selkie.call`, with this session's answers, log and undo.
---@param name string
---@param args? table
---@return selkie.ToolResult
function Session:call(name, args) end

---A new session that shares this one's history so far, and so its cached prefix.
---@param options? { name: string?, model: string?, effort: selkie.Effort? }
---@return selkie.Session
function Session:fork(options) end

---The messages that the model sees.
---@return selkie.Message[]
function Session:history() end

---@class selkie.Turn
---@field number integer The first is 1.
---@field words string What the user wrote.
---@field time integer Seconds since 1970.
---@field files string[] What it changed, less what has been taken back.

---Its turns, the oldest first, compacted ones too. Turns from before log format 2 are not listed.
---@return selkie.Turn[]
function Session:turns() end

---The rest of what the model sees.
---@return { system: string, tools: selkie.ToolSpec[], providers: { name: string, scope: string, text: string }[] }
function Session:context() end

---All that it has used.
---@return selkie.Usage
function Session:usage() end

---Gives the model's name, after changing the model if one is named.
---@param name? string
---@return string?
function Session:model(name) end

---Gives the effort, after changing it if one is named. A model that lacks it uses the nearest that it has.
---@param name? selkie.Effort
---@return selkie.Effort
function Session:effort(name) end

---Replaces the history with a summary.
---@param focus? string What to keep above all.
---@return boolean compacted
function Session:compact(focus) end

---Gives the mode's name, after changing the mode if one is named. A sub-agent follows its parent's.
---@param name? selkie.Mode
---@return selkie.Mode
function Session:mode(name) end

---What a turn changed, as a unified diff. The default is the last turn that changed something.
---@param turn? integer|selkie.Turn
---@return string
function Session:diff(turn) end

---@class selkie.Restored
---@field restored string[] The files that were put back or removed.
---@field kept string[] Those that were left alone, as when they have changed since.
---@field summary string Both lists in words, with where to find the versions that were passed over.

---Puts back the files of the last turn whose changes still stand. Each undo goes one turn further back.
---@return selkie.Restored
function Session:undo() end

---Goes back to just before a turn.
---@param turn integer|selkie.Turn
---@param options? { files: boolean?, history: boolean? } What to take back; both.
---@return selkie.Restored
function Session:rewind(turn, options) end

---Reverses the last undo or rewind. The history comes back only if no turn has begun since.
---@return selkie.Restored
function Session:redo() end

---Stops the turn that is running. Its `ask` raises `interrupted`.
function Session:cancel() end

---Ends it here, and frees it for other processes. `<close>` does too.
function Session:close() end

---Stored sessions.
---@class selkie.sessions
local sessions = {}

---The latest first.
---@param limit? integer
---@return { name: string, title: string, workspace: string, updated: string, parent: string?, scripted: boolean }[]
function sessions.list(limit) end

---The messages of a stored session. Compacted ones are included, and rewound ones are not.
---@param name string
---@return selkie.Message[]
function sessions.history(name) end

---Deletes one that is not open.
---@param name string
function sessions.delete(name) end

---Context providers.
---@class selkie.context
local context = {}

---@class selkie.ContextProvider
---@field name string The same name replaces a provider.
---@field varies? "run"|"machine" Its text does not make a request a different one: with `run` for checkpoints and recordings, with `machine` for recordings.
---@field scope? "session"|"turn" `session` goes into the system prompt, once. `turn` goes before a user message when its text has changed.
---@field provide fun(session: selkie.Session, message: string, previous: string?): string|false|nil `previous` is its own last text, unless a compaction has removed that.
---@field news? fun(old: string, new: string): string? Words a change. A session provider that has this is asked every turn.

---Adds a provider.
---@param provider selkie.ContextProvider
function context.add(provider) end

---The providers' names, in the order in which they are asked.
---@return string[]
function context.list() end

---Removes one.
---@param name string
---@return boolean existed
function context.remove(name) end

---Skills.
---@class selkie.skills
local skills = {}

---@class selkie.Skill
---@field name string
---@field description string
---@field path string Its SKILL.md.
---@field builtin boolean
---@field project? boolean
---@field user_only? boolean Whether the model may not activate it.
---@field model_only? boolean Whether it is left out of the user's commands.
---@field argument_hint? string
---@field fields? table Its frontmatter. Only `selkie.skills.get` gives this and `package_name`.
---@field package_name? string

---All that can be activated.
---@return selkie.Skill[]
function skills.list() end

---The best matches, best first.
---@param query string
---@param limit? integer 10.
---@return selkie.Skill[]
function skills.search(query, limit) end

---Those with a trigger near the start of `text`.
---@param text string
---@return selkie.Skill[]
function skills.triggered(text) end

---Up to 10 of the user's and the project's that share words with the start of `text`, the best first.
---@param text string
---@return selkie.Skill[]
function skills.fitting(text) end

---What activation would tell the model.
---@param name string
---@return string
function skills.read(name) end

---One skill, with its frontmatter.
---@param name string
---@return selkie.Skill
function skills.get(name) end

---Where a skill is from, if there is one of that name.
---@param name string
---@return "builtin"|"user"|"project"|"untrusted"|"lua"|nil
function skills.origin(name) end

---A number that changes whenever the list may have.
---@return integer
function skills.generation() end

---What `selkie skill check` finds.
---@param path string
---@return { level: "error"|"warn", message: string }[]
function skills.check(path) end

---The files of the skills in a folder that a user should read before installing them.
---@param path string
---@return string[]
function skills.files(path) end

---Copies the skills in a folder into the user's, without asking, and reloads.
---@param path string
---@return string[] names
function skills.install(path) end
