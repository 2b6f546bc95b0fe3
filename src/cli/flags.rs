//! Applies the flags that all commands share to a Selkie.

use super::arguments::Common;
use crate::error::{Result, fail};
use crate::lua::Host;
use crate::lua::json::Data;
use crate::session::{Budget, Limits};

/// Runs the init.lua files, between the flags that they must find in force and those that need what they set up.
pub async fn configure(host: &Host, flags: &Common) -> Result<()> {
    let (agent, folders) = (&host.agent, &host.system.folders);
    agent.sessions.default_limits.set(Limits { max_steps: flags.max_steps, ..Limits::default() });
    limit_cost(host, flags)?;
    if flags.no_session {
        agent.sessions.keep_none()?;
    }
    flags.record.iter().try_for_each(|path| host.record(path))?;
    flags.replay.iter().try_for_each(|path| host.replay(path))?;
    for given in &flags.add_dir {
        let folder = folders.resolve(given);
        if !folder.is_dir() {
            fail!("--add-dir {}: is not a folder", given.display());
        }
        host.vm.call_module::<()>("selkie.flags", "add_folder", folder).await?;
    }
    host.configure().await?;
    if !flags.allow.is_empty() {
        host.vm.call_module::<()>("selkie.flags", "allow", Data(&flags.allow)).await?;
    }
    Ok(())
}

/// Gives the run the budget of `--max-cost`, unless it already shares one.
pub fn limit_cost(host: &Host, flags: &Common) -> Result<()> {
    if let Some(dollars) = flags.max_cost {
        let budget = Budget::new("--max-cost", dollars)?;
        host.agent.models.budget.get_or_init(|| budget);
    }
    Ok(())
}

impl Common {
    /// The flags that a Selkie passes on to those that it starts.
    pub fn inherited(&self) -> Vec<String> {
        let mut words = Vec::new();
        if self.yes {
            words.push("--yes".into());
        }
        if self.no_session {
            words.push("--no-session".into());
        }
        words.extend(self.mode.map(|mode| format!("--mode={mode}")));
        words.extend(self.effort.map(|effort| format!("--effort={effort}")));
        words.extend(self.max_steps.map(|steps| format!("--max-steps={steps}")));
        words.extend(self.max_cost.map(|dollars| format!("--max-cost={dollars}")));
        words.extend(self.allow.iter().map(|rule| format!("--allow={rule}")));
        let folders = self.add_dir.iter().filter_map(|folder| std::path::absolute(folder).ok());
        words.extend(folders.map(|folder| format!("--add-dir={}", folder.display())));
        words
    }
}
