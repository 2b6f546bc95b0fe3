//! Starts an installed package: its init.lua and its MCP servers.

use super::configuration::Recording;
use super::host::Host;
use super::json::Data;
use crate::agent::Moment;
use crate::error::{Error, Result, fail};
use crate::package::Package;

impl Host {
    /// A broken package is reported, and what it had set up is taken off. One that guards something stops the start.
    pub(super) async fn start_package(&self, package: &Package) -> Result<()> {
        if !package.servers.is_empty() {
            self.vm.call_module::<()>("selkie.mcp", "add_package", Data(package)).await?;
        }
        let guards = || self.agent.gate.rules.borrow().len() + self.agent.hooks.count(Moment::ToolCall);
        let recording = self.system.executor.scope().get::<Recording>();
        let changes_before = recording.as_ref().map_or(0, |recording| recording.configuration.borrow().len());
        let (guards_before, init) = (guards(), package.folder.join("init.lua"));
        let start = async {
            if let Some(problem) = &package.problem {
                fail!("{problem}");
            } else if init.exists() {
                self.vm.call::<()>(&self.vm.load_file(&init, None)?, ()).await?;
            }
            Ok::<_, Error>(())
        };
        let (Err(error), name) = (start.await, &package.name) else { return Ok(()) };
        if package.sets_rules() || guards() > guards_before {
            fail!(
                "the package {name} sets rules and is broken, so Selkie does not go on without it: {error}\n\
                 Mend it, or run `selkie package update {name}` or `selkie package remove {name}`"
            );
        }
        if let Some(recording) = recording {
            let mut partial = recording.configuration.borrow_mut().split_off(changes_before);
            partial.take_off(self);
        }
        self.system
            .events
            .warn(format!("the package {name} is broken, and its Lua was not started: {error}"));
        Ok(())
    }
}
