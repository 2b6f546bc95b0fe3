-- The terminal, for the other files of this folder. The REPL fills in the functions when it has one to draw on.

---@class selkie.ui.Terminal
---@field is_open boolean
---@field size fun(): integer, integer The usable columns, and the rows.
---@field rows fun(text: selkie.Text): integer How many rows it takes. It raises if it is no text.
---@field set_theme fun(styles: table<string, string>)
---@field print fun(text: selkie.Text) Into the scrollback, at the next draw.
---@field print_exactly fun(text: string) A command or a diff, whole and in colours that no theme changes.
---@field write fun(text: string) At once, and with its escape codes.
---@field markdown fun(text: string?) The next piece of a reply, or nil at its end.
---@field draw fun(frame: { above: selkie.Text[], prompt: selkie.Text, below: selkie.Text[], shows_reply: boolean, most_below: integer? })
---@field changed fun() Asks for a draw.
---@field hold fun(holds: boolean) While it holds, what is printed waits.
---@field clear fun()
---@field alert fun(text: string?) A desktop notification, or without text the bell.
---@field copy fun(text: string) Asks the terminal to put it on the clipboard.
---@field input fun(): string, integer The line after all the keys so far, and the bytes before its cursor.
---@field set_input fun(text: string, cursor: integer, remember: string?) `remember` goes into the history.
---@field insert fun(text: string) At the cursor.
---@field is_vi fun(): boolean
---@field bind fun(keys: string[]) These keys come to Lua, and not to the line editor.
---@field release fun() Lets the keys go on that wait for the running action.
---@field set_busy fun(is_busy: boolean) While it is busy, Ctrl-C interrupts.
---@field submit fun(line: string?) Gives the REPL its next line, or nil to end it.
---@field add_waiting fun(session: selkie.Session, text: string, steers: boolean) With the files that it attaches.
---@field interrupt fun() Stops what the REPL is waiting for.
---@field sleep fun() Waits for `wake`.
---@field wake fun()
---@field within fun(seconds: number, fn: function): any Raises if `fn` waits for longer.
---@field run fun(argv: string[]): boolean Gives a program the terminal, and tells whether it succeeded.
---@field lend fun(fn: function, ...): any Gives a function the terminal.
---@field parts fun(seen: integer?): table<string, any>?, integer What `selkie.ui` was given, unless that is as it was at `seen`.
---@field set_aside fun(load: function): table<string, any> What `load` gives `selkie.ui`, which then has no effect.
---@field working fun(): table<string, string> The titles of the sessions that are in a turn, by name.
---@field matcher fun(labels: string[], is_ordered: boolean): fun(query: string, limit: integer): integer[], integer

local terminal = { is_open = false }

return terminal --[[@as selkie.ui.Terminal]]
