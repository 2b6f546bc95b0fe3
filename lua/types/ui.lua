---@meta

---The REPL's display and keys. A function that draws returns nil to leave the job to the built-in one. One that raises, or
---takes more than 250 ms, is reported and switched off.
---@class selkie.ui
local ui = {}

---@alias selkie.Text string|selkie.Piece|(string|selkie.Piece|selkie.Text)[]

---Wherever `selkie.ui` takes text, it takes a string, a piece, or a list of those. Escape codes in them are spelt out.
---@class selkie.Piece
---@field text string
---@field style? string A name in the theme, or words such as `bold red on #202020`.
---@field cut? boolean Has its line cut at the screen's edge, and not wrapped.

---@class selkie.UiState
---@field session selkie.Session
---@field model? string Nil until one has been named or found.
---@field effort selkie.Effort
---@field mode selkie.Mode
---@field usage selkie.Usage
---@field branch? string
---@field running boolean Whether a turn or a command is running.
---@field jobs integer How many are running.
---@field agents integer How many sub-agents are working.
---@field width integer In columns.

---Draws the status line, of up to three rows. An empty string hides it.
---@param draw fun(state: selkie.UiState): selkie.Text?
function ui.status(draw) end

---Draws the prompt, in one row.
---@param draw fun(state: selkie.UiState): selkie.Text?
function ui.prompt(draw) end

---@class selkie.ShownCall
---@field id string
---@field name string
---@field args table
---@field output string The end of what it has printed so far.
---@field seconds number
---@field width integer

---@class selkie.ShownResult
---@field success boolean
---@field output string Up to 64 KiB of it.
---@field error? string
---@field diff? string

---Draws a tool's calls. `result` is nil while one runs. An empty string hides a call that has ended.
---@param tool string Its name, or `*` for any.
---@param draw fun(call: selkie.ShownCall, result: selkie.ShownResult?): selkie.Text?
function ui.render(tool, draw) end

---@class selkie.ShownQuestion: selkie.Question
---@field for_sub_agent boolean

---@class selkie.Wording
---@field title? selkie.Text
---@field reason? selkie.Text
---@field choices? selkie.Text
---@field prompt? selkie.Text

---Words the gate's questions. Selkie itself prints the command or the diff, after the title.
---@param draw fun(question: selkie.ShownQuestion): selkie.Wording?
function ui.question(draw) end

---What a key's action can do.
---@class selkie.Editor
---@field session selkie.Session The REPL's.
---@field text fun(self): string, integer The input line, and the bytes before its cursor.
---@field set fun(self, text: string, cursor: integer?) Replaces the line.
---@field insert fun(self, text: string) At the cursor.
---@field send fun(self) Sends the line. During a turn a message steers it.
---@field queue fun(self) Sends the line. During a turn it waits for the end.
---@field run fun(self, line: string) Sends another line, such as `/undo`, and leaves the input as it is.
---@field discard fun(self) Empties the line, and keeps it in the history.
---@field take_back fun(self): boolean Moves the waiting messages into the line, if there are any.
---@field stop fun(self): boolean Stops the turn or the command, if one is running.
---@field complete fun(self): boolean Takes the selected suggestion, if there is one.
---@field open fun(self, text: string, name: string?): string? Opens the text in `$EDITOR` as a file of that name, and gives what was saved.
---@field expand fun(self) Prints all of the latest output or diff that has not been expanded.
---@field toggle_reasoning fun(self)
---@field clear_screen fun(self)
---@field is_vi fun(self): boolean

---Binds a key, such as `ctrl-y`, `alt-up` or `f2`. An action that returns false leaves the key its usual meaning.
---@param key string
---@param action fun(editor: selkie.Editor): boolean?
function ui.key(key, action) end

---Changes the styles that are given. lua/selkie/ui/default/theme.lua has their names, and you may add others.
---@param styles table<string, string>
function ui.theme(styles) end

---@class selkie.PickItem
---@field label selkie.Text What the query is matched against.
---@field detail? selkie.Text

---Has the user choose, with a fuzzy search. Outside the REPL it is a numbered list. Gives nil if they cancel, or if nobody is there.
---@generic T
---@param items T[] Strings, or tables with the fields of `selkie.PickItem`.
---@param options? { title: string? }
---@return T? item
---@return integer? index
function ui.pick(items, options) end

---Prints above the input line. Outside the REPL it is a log message.
---@param text selkie.Text
function ui.print(text) end

---Prints, rings the bell, and has the terminal show a desktop notification if it can.
---@param text selkie.Text
function ui.notify(text) end
