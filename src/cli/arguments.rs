//! The command line's grammar. Its comments are the help text and the man page.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

/// An agent shell scripted in Lua. Without arguments it starts the REPL.
#[derive(Parser)]
#[command(name = "selkie", version)]
pub struct Cli {
    /// Do one task. Piped input is added to the prompt
    #[arg(short, long, value_name = "PROMPT", num_args = 0..=1, default_missing_value = "")]
    pub prompt: Option<String>,
    /// Create this session, or go on with it
    #[arg(short, long, value_name = "NAME", conflicts_with = "no_session")]
    pub session: Option<String>,
    /// Go on with the latest session in this folder
    #[arg(short = 'c', long = "continue", conflicts_with_all = ["session", "no_session"])]
    pub latest: bool,
    /// Print events as JSON lines
    #[arg(long, requires = "prompt")]
    pub json: bool,
    /// Answer with JSON that matches this JSON Schema
    #[arg(long, value_name = "FILE", requires = "prompt")]
    pub schema: Option<PathBuf>,
    /// Attach a picture
    #[arg(long, value_name = "FILE", requires = "prompt")]
    pub image: Vec<PathBuf>,
    /// Activate a skill first
    #[arg(long, value_name = "NAME")]
    pub skill: Vec<String>,
    /// Start the session with only these tools and capabilities; "" is none
    #[arg(long, value_name = "A,B")]
    pub tools: Option<String>,
    /// Open the system prompt with this text, in place of Selkie's own
    #[arg(long, value_name = "TEXT")]
    pub system: Option<String>,
    #[command(flatten)]
    pub common: Common,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Options of every command")]
pub struct Common {
    /// The model
    #[arg(short, long, value_name = "PROVIDER/NAME", env = "SELKIE_MODEL", global = true)]
    pub model: Option<String>,
    /// How hard the model thinks
    #[arg(long, global = true)]
    pub effort: Option<crate::model::Effort>,
    /// How freely the agent changes the workspace
    #[arg(long, global = true)]
    pub mode: Option<crate::session::Mode>,
    /// Answer every question of the gate with yes. What is blocked stays blocked
    #[arg(long, global = true)]
    pub yes: bool,
    /// Allow a command's first words, a tool, host=NAME, path=GLOB, or a rule such as 'Bash(git diff *)'
    #[arg(long, value_name = "RULE", global = true)]
    pub allow: Vec<String>,
    /// Let the agent read and write this folder too
    #[arg(long, value_name = "DIR", global = true)]
    pub add_dir: Vec<PathBuf>,
    /// Stop a turn after this many requests to the model
    #[arg(long, value_name = "COUNT", global = true)]
    pub max_steps: Option<u64>,
    /// Stop when the run has spent this much
    #[arg(long, value_name = "DOLLARS", global = true)]
    pub max_cost: Option<f64>,
    /// Keep no session when the run ends
    #[arg(long, global = true)]
    pub no_session: bool,
    /// Write each request and its answer to this file
    #[arg(long, value_name = "FILE", global = true)]
    pub record: Option<PathBuf>,
    /// Take the answers from a recording, and ask no model
    #[arg(long, value_name = "FILE", global = true, conflicts_with = "record")]
    pub replay: Option<PathBuf>,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run a Lua script
    Run {
        /// Show tool calls
        #[arg(short, long)]
        verbose: bool,
        /// The script, then what it finds in `arg`
        #[arg(required = true, trailing_var_arg = true, value_names = ["FILE", "ARGS"], num_args = 1..)]
        script: Vec<String>,
    },
    /// Call one tool, without a model
    Call {
        tool: String,
        /// The arguments as a JSON object, or - to read them from standard input
        #[arg(default_value = "{}")]
        json: String,
    },
    /// List, write and install skills
    #[command(subcommand)]
    Skill(SkillCommand),
    /// Install packages of Lua, skills, commands, agents and MCP servers
    #[command(subcommand)]
    Package(PackageCommand),
    /// Look after stored sessions
    #[command(subcommand)]
    Session(SessionCommand),
    /// Let this project's Lua, MCP servers, allow rules and hooks take effect, until they change
    Trust {
        /// Take the trust back
        #[arg(long)]
        revoke: bool,
    },
    /// List the answers that are kept for this project
    Approvals {
        /// Forget the answer of this number, or "all"
        #[arg(long, value_name = "NUMBER")]
        revoke: Option<String>,
    },
    /// Run *_test.lua files against scripted model replies
    Test { paths: Vec<PathBuf> },
    /// Look after MCP servers, or be one
    #[command(subcommand)]
    Mcp(McpCommand),
    /// Serve an editor over the Agent Client Protocol
    Acp,
    /// Look after scheduled jobs
    #[command(subcommand)]
    Schedule(ScheduleCommand),
    /// Run scheduled jobs
    Daemon {
        /// Turn POST /EVENT on this loopback port into events. Needs SELKIE_WEBHOOK_TOKEN
        #[arg(long, value_name = "PORT")]
        webhook: Option<u16>,
    },
    /// List the models that you can reach, with their windows and prices
    Models {
        /// Words that each model's name or abilities must have
        query: Vec<String>,
        /// Also the known models of providers that you have no key for
        #[arg(long)]
        all: bool,
        #[arg(long)]
        json: bool,
    },
    /// Show the model, folders and sandbox, what was picked up from your files, and what is broken
    Doctor {
        /// Print the AppArmor profile that gives Selkie its full sandbox on Ubuntu
        #[arg(long)]
        apparmor: bool,
        /// Check the model's endpoint with a short conversation, and print a report that is safe to share
        #[arg(long, conflicts_with = "apparmor")]
        live: bool,
    },
    /// Write the Lua API's type definitions for your editor
    Types {
        /// Where to; the default is in Selkie's config folder
        folder: Option<PathBuf>,
    },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum SkillCommand {
    /// List all skills, or the best matches for a query
    List {
        query: Option<String>,
        #[arg(long)]
        json: bool,
    },
    /// Find mistakes in a SKILL.md, a skill's folder or a folder of skills
    Check {
        #[arg(default_value = ".")]
        paths: Vec<PathBuf>,
    },
    /// Start a skill among your own
    New {
        name: String,
        /// With a Lua plugin and its test
        #[arg(long)]
        plugin: bool,
    },
    /// Install every skill in a folder or a git repository
    Add { source: String },
    /// Install skills again from where they came
    Update { names: Vec<String> },
    /// Remove one of your skills
    Remove { name: String },
    /// Switch a skill back on
    Enable { name: String },
    /// Switch a skill off
    Disable { name: String },
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum PackageCommand {
    /// Show a package's code, and install it if you agree. Claude Code plugins and marketplaces work too
    Add {
        /// A folder, or a git URL that may end in #BRANCH, #TAG or #COMMIT
        source: String,
        /// The plugins to take from a marketplace
        plugins: Vec<String>,
        /// Take all of a marketplace's plugins
        #[arg(long, conflicts_with = "plugins")]
        all: bool,
    },
    /// List the packages, with their sources and commits
    List {
        #[arg(long)]
        json: bool,
    },
    /// Show what has changed at the packages' sources, and install it if you agree
    Update { names: Vec<String> },
    /// Remove a package
    Remove { name: String },
    /// Install the packages that a packages.json lists, each at its commit
    Restore {
        /// The default is the one in Selkie's config folder
        file: Option<PathBuf>,
    },
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum SessionCommand {
    /// List sessions, the latest first
    List {
        /// Also those that scripts made without a name. --json always has them
        #[arg(long)]
        all: bool,
        #[arg(long)]
        json: bool,
    },
    /// Print all of a session's messages, compacted ones too
    Show {
        name: String,
        #[arg(long)]
        json: bool,
    },
    /// Copy a session, and print the copy's name
    Fork { name: String, new_name: Option<String> },
    /// Delete sessions
    Delete {
        #[arg(required_unless_present = "scripted")]
        names: Vec<String>,
        /// All that scripts made without a name
        #[arg(long)]
        scripted: bool,
    },
    /// List a session's turns, with the files that each changed; the default is the latest session here
    Turns {
        name: Option<String>,
        #[arg(long)]
        json: bool,
    },
    /// Print what a turn changed; the default is the last turn that changed something
    Diff { name: Option<String>, turn: Option<usize> },
    /// Put back the files that a session's last turn changed; each undo goes one turn further back
    Undo { name: Option<String> },
    /// Take the files and the conversation back to just before a turn
    Rewind {
        name: String,
        turn: usize,
        /// Leave the conversation as it is
        #[arg(long, conflicts_with = "history_only")]
        files_only: bool,
        /// Leave the files as they are
        #[arg(long)]
        history_only: bool,
    },
    /// Reverse the last undo or rewind
    Redo { name: Option<String> },
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum ScheduleCommand {
    /// List the jobs, with their next times and last results
    List {
        #[arg(long)]
        json: bool,
    },
    /// Remove a job
    Remove { name: String },
    /// Run a job now, as the daemon would. Its schedule stays as it is
    Run { name: String },
}

#[derive(clap::Args)]
pub struct NewServer {
    pub name: String,
    /// Its URL, or after -- its command and arguments
    #[arg(required = true, value_name = "URL-OR-COMMAND")]
    pub target: Vec<String>,
    /// A variable for its command, as NAME=VALUE
    #[arg(short, long)]
    pub env: Vec<String>,
    /// A header for its URL, as 'Name: value'
    #[arg(short = 'H', long)]
    pub header: Vec<String>,
    /// Give sse for a URL that speaks the older transport
    #[arg(long, value_parser = ["stdio", "http", "sse"])]
    pub transport: Option<String>,
    /// Add it to the project's .mcp.json, and not to your own mcp.json
    #[arg(long)]
    pub project: bool,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum McpCommand {
    /// Add a server
    Add(NewServer),
    /// Connect to each server and say whether it works, or list all that one offers
    List { name: Option<String> },
    /// Remove a server, and its login
    Remove { name: String },
    /// Log in to a remote server in the browser
    Login { name: String },
    /// Forget a server's login
    Logout { name: String },
    /// Offer capabilities as tools and skills as prompts, on standard input and output
    Serve {
        /// The default is all of them
        capabilities: Vec<String>,
    },
}
