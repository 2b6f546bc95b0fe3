//! Selkie's side of one Lua state: its parts, and how it is configured, reloaded and closed.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use mlua::{Lua, Value};
use tokio_util::sync::CancellationToken;

use super::checkpoint::Checkpoints;
use super::configuration::{Configuration, Recording};
use super::json::{self, Data};
use super::meaning::Vectors;
use super::plugins::Plugins;
use super::providers::Providers;
use super::user::User;
use super::vm::{Running, Vm};
use crate::agent::reuse::{Recorder, Replay};
use crate::agent::{Agent, Scripting};
use crate::capability::{Call, Tools};
use crate::error::{Context, Error, Result, fail};
use crate::executor::{OnDrop, unblock};
use crate::folders::PROJECT;
use crate::gate::Rule;
use crate::model::{Model, ToolSpec};
use crate::process::confined::Start;
use crate::session::Session;
use crate::skill::trust::MCP_FILE;
use crate::skill::{Origin, SERVERS, Scan, Skill};
use crate::system::System;

/// The Lua state owns it, through the functions of the `selkie` module.
pub struct Host {
    pub system: System,
    pub agent: Agent,
    pub vm: Rc<Vm>,
    pub plugins: Rc<Plugins>,
    pub providers: Providers,
    pub checkpoints: Checkpoints,
    pub vectors: Vectors,
    pub user: User,
    pub confined_start: Start,
    /// Stops the maps that are running, so that none starts more items after `os.exit`.
    pub maps: RefCell<CancellationToken>,
    configuration: RefCell<Configuration>,
    is_closed: Cell<bool>,
}

impl Host {
    pub(super) fn new(
        lua: &Lua,
        system: System,
        agent: Agent,
        confined_start: Start,
        running: Running,
    ) -> Result<Rc<Self>> {
        let vm = Rc::new(Vm::new(lua, &system, running)?);
        let host = Rc::new(Self {
            plugins: Plugins::new(&system, &vm, &agent.registry).into(),
            providers: Providers::new(&system, &vm, agent.models.named.clone()),
            checkpoints: Checkpoints::new(&system),
            vectors: Vectors::default(),
            user: User::default(),
            maps: RefCell::default(),
            configuration: RefCell::default(),
            is_closed: Cell::new(false),
            system,
            agent,
            vm,
            confined_start,
        });
        host.agent.scripting.connect(Rc::<Self>::downgrade(&host));
        Ok(host)
    }

    /// Runs the user's init.lua and then a trusted project's, and names the MCP servers that files list.
    /// A broken one is an error: going on without its rules and guards would not be safe.
    pub async fn configure(&self) -> Result<()> {
        let recording = Rc::new(Recording { configuration: RefCell::default(), depth: self.vm.depth() + 1 });
        let _keep = OnDrop(|| drop(self.configuration.replace(recording.configuration.take())));
        let executor = &self.system.executor;
        executor.in_scope(executor.scope().with::<Recording>(recording.clone()), self.run_init_files()).await
    }

    /// Runs the init.lua files again in place of what they set up before. If that fails, the old set-up stays.
    pub async fn reconfigure(&self) -> Result<()> {
        // A turn would go without the rules and guards for a moment.
        if self.agent.sessions.folder.all_open().iter().any(|session| session.turn().is_some()) {
            fail!("init.lua cannot be read again while a sub-agent is working");
        }
        self.vm.call_module::<()>("selkie.reload", "forget_modules", ()).await?;
        let mut old = self.configuration.take();
        old.take_off(self);
        let old = RefCell::new(Some(old));
        let _restore = OnDrop(|| {
            if let Some(mut old) = old.take() {
                let mut broken = self.configuration.take();
                broken.take_off(self);
                broken.tasks.cancel();
                old.put_back(self);
                self.configuration.replace(old);
            }
        });
        self.configure()
            .await
            .map_err(|error| Error::new(format!("{error} (the working init.lua stays)")))?;
        old.take().inspect(|old| old.tasks.cancel());
        Ok(())
    }

    async fn run_init_files(&self) -> Result<()> {
        let config = &self.system.folders.config;
        for package in &self.agent.registry.library().packages {
            self.start_package(package).await?;
        }
        let mut places = vec![(config.clone(), config.join("mcp.json"))];
        for folder in self.agent.registry.library().trusted.iter().filter(|f| f.join(PROJECT) != *config) {
            places.push((folder.join(PROJECT), folder.join(MCP_FILE)));
        }
        for (folder, servers) in places {
            if servers.exists()
                && let Err(error) = self.vm.call_module::<()>("selkie.mcp", "load", servers).await
            {
                self.system.events.warn(error);
            }
            let init = folder.join("init.lua");
            if init.exists() {
                self.vm.call::<()>(&self.vm.load_file(&init, None)?, ()).await?;
            }
        }
        if !self.user.reads_claude_files() {
            self.scan_skills().await?;
        }
        self.add_skill_servers().await;
        // This comes last, because init.lua may have turned Claude Code's files off.
        self.vm.call_module("selkie.settings", "load", ()).await
    }

    async fn scan_skills(&self) -> Result<()> {
        let (folders, with_claude_files) = (self.system.folders.clone(), self.user.reads_claude_files());
        self.agent.registry.take_in(unblock(move || Ok(Scan::new(&folders, with_claude_files))).await?);
        Ok(())
    }

    /// Takes in edited skills and plugins. What is broken stays as it was.
    pub async fn reload(&self) -> Result<()> {
        self.scan_skills().await?;
        self.add_skill_servers().await;
        self.plugins.reload().await;
        Ok(())
    }

    /// From now on, writes each request and its answer to a recording.
    pub fn record(&self, path: &Path) -> Result<()> {
        let folders = &self.system.folders;
        self.agent.models.recorder.replace(Some(Recorder::create(&folders.resolve(path), folders)?.into()));
        Ok(())
    }

    /// From now on, answers every request from a recording.
    pub fn replay(&self, path: &Path) -> Result<()> {
        let folders = &self.system.folders;
        let replay = Replay::open(&folders.resolve(path), folders)?;
        self.providers.replayed.replace(Some(replay.models()?));
        self.agent.models.replay.replace(Some(replay.into()));
        Ok(())
    }

    /// Ends a session and has Lua let go of it, which frees it for other processes.
    pub async fn end_session(&self, session: &Rc<Session>) -> Result<()> {
        self.agent.sessions.end(session).await;
        self.vm.objects.release_session(session)
    }

    /// Ends sessions, plugins, tasks and processes, in that order. An interrupt skips to the next of these.
    /// `patience` bounds each wait for event handlers.
    pub async fn close(&self, patience: Duration) {
        if self.is_closed.replace(true) {
            return;
        }
        self.maps.take().cancel();
        let System { executor, events, store, .. } = &self.system;
        let finish_events = async || drop(tokio::time::timeout(patience, events.handlers.finish_all()).await);
        self.close_step(self.agent.sessions.end_all()).await;
        self.close_step(finish_events()).await;
        self.close_step(self.plugins.destroy_all()).await;
        self.close_step(finish_events()).await;
        // A handler may have started a plugin again.
        self.close_step(self.plugins.destroy_all()).await;
        executor.cancel_tasks();
        events.close();
        self.close_step(self.system.close()).await;
        self.close_step(self.agent.sessions.folder.save_all()).await;
        // What Lua started as it was cancelled would keep the executor alive.
        executor.cancel_tasks();
        store.close();
        self.agent.sessions.folder.remove_temporary();
    }

    /// For `Drop` and Lua's finaliser, neither of which can wait in any other way.
    pub fn close_now(&self, patience: Duration) {
        futures_lite::future::block_on(Box::pin(self.close(patience)));
    }

    /// For `os.exit`, which is also the end of the script.
    pub fn close_for_exit(&self, status: i32) {
        let end_script = self.checkpoints.end_script(status == 0).map(drop);
        futures_lite::future::block_on(self.close_step(end_script));
        self.close_now(Duration::MAX);
    }

    async fn close_step(&self, step: impl Future<Output = ()>) {
        let executor = &self.system.executor;
        let step = executor.in_scope(Call::outside(executor.scope()), step);
        let _ = executor.drive(step.map(Ok)).await;
    }

    async fn add_skill_servers(&self) {
        let library = self.agent.registry.library();
        for skill in library.skills.values().filter(|skill| skill.origin != Origin::Untrusted) {
            let servers = skill.field(SERVERS);
            if servers.is_object() {
                let variables = serde_json::json!({ "CUR_SKILL_DIR": skill.folder().to_string_lossy() });
                let added =
                    self.vm.call_module::<()>("selkie.mcp", "add_all", (Data(servers), Data(variables)));
                if let Err(error) = added.await.at(&skill.path) {
                    self.system.events.warn_once(error);
                }
            }
        }
    }
}

impl Scripting for Host {
    fn tools(&self, skill: &Rc<Skill>) -> Result<Tools> {
        self.plugins.tools(skill)
    }

    fn model(&self, name: Option<String>) -> LocalBoxFuture<'_, Result<Rc<Model>>> {
        Box::pin(self.providers.resolve(name))
    }

    fn command_rules(&self) -> LocalBoxFuture<'_, Result<Vec<Rule>>> {
        const FILE: &str = "selkie/rules.lua";
        Box::pin(async {
            let rules: Value = self.vm.require("selkie.rules").await?;
            let rules: Vec<Rule> =
                serde_json::from_value(json::from_lua(&self.vm.lua()?, &rules)?).context(FILE)?;
            let folders = &self.system.folders;
            // Checking compiles every pattern, which the built-in ones can do without.
            if folders.config.join("lua").join(FILE).exists() {
                return rules.into_iter().map(|rule| rule.checked(folders).context(FILE)).collect();
            }
            Ok(rules)
        })
    }

    fn load_plan_mode(&self) -> LocalBoxFuture<'_, Result<()>> {
        Box::pin(async { self.vm.require("selkie.plan").await.map(|_: Value| ()) })
    }

    fn translate_call(
        &self,
        name: String,
        args: serde_json::Value,
        tools: Vec<Arc<ToolSpec>>,
    ) -> LocalBoxFuture<'_, Result<(String, serde_json::Value)>> {
        Box::pin(async {
            let (name, args): (String, Value) =
                self.vm.call_module("selkie.habits", "translate", (name, Data(args), Data(tools))).await?;
            Ok((name, json::from_lua(&self.vm.lua()?, &args)?))
        })
    }

    fn review_answer(
        &self,
        answer: String,
        turn: serde_json::Value,
    ) -> LocalBoxFuture<'_, Result<Option<String>>> {
        Box::pin(self.vm.call_module("selkie.answers", "review", (answer, Data(turn))))
    }

    fn prepare_skill(
        &self,
        session: Rc<Session>,
        name: String,
        body: String,
        arguments: String,
    ) -> LocalBoxFuture<'_, Result<String>> {
        Box::pin(async move {
            let session = self.vm.objects.session(&session)?;
            self.vm.call_module("selkie.invocation", "prepare_skill", (session, name, body, arguments)).await
        })
    }

    fn compaction_prompt(
        &self,
        transcript: String,
        focus: Option<String>,
    ) -> LocalBoxFuture<'_, Result<String>> {
        Box::pin(self.vm.call_module("selkie.compaction", "prompt", (transcript, focus)))
    }
}
