//! `selkie.rule` and `session:rule`.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use mlua::Function;

use crate::error::Result;
use crate::gate::{Action, Rule};
use crate::lua::args::Args;
use crate::lua::host::Host;

/// Returns a function that takes the rule off again.
pub fn rule(host: &Rc<Host>, mut args: Args) -> Result<Function> {
    let (rule, is_off) = (Rc::new(take_rule(host, &mut args)?), Rc::new(Cell::new(false)));
    let (same_rule, stays_off, mut is_on) = (rule.clone(), is_off.clone(), false);
    host.apply(&args.lua, move |host| {
        is_on = !is_on;
        switch(host, &same_rule, is_on && !stays_off.get());
    });
    let host = host.clone();
    Ok(args.lua.create_function(move |_, ()| {
        is_off.set(true);
        switch(&host, &rule, false);
        Ok(())
    })?)
}

/// Returns a function that takes the rule off before its turn ends.
pub fn turn_rule(host: &Rc<Host>, mut args: Args) -> Result<Function> {
    let (session, rule) = (super::session::this(&mut args)?, Rc::new(take_rule(host, &mut args)?));
    host.agent.gate.add_turn_rule(&session, rule.clone());
    let host = host.clone();
    Ok(args.lua.create_function(move |_, ()| {
        host.agent.gate.remove_turn_rule(&rule);
        Ok(())
    })?)
}

fn take_rule(host: &Host, args: &mut Args) -> Result<Rule> {
    let written: Rule = args.options("rule")?.rest()?;
    let mut rule = written.checked(&host.system.folders).map_err(|error| args.bad("rule", error))?;
    let place = crate::lua::vm::caller(&args.lua).unwrap_or_else(|| "init.lua".into());
    if let Some(mistake) = rule.likely_mistake() {
        host.system.events.warn(format!("{place}: {mistake}"));
    }
    rule.reason.get_or_insert_with(|| format!("the rule at {place} says so"));
    Ok(rule)
}

fn switch(host: &Host, rule: &Rc<Rule>, is_on: bool) {
    let mut rules = host.agent.gate.rules.borrow_mut();
    rules.retain(|other| !Rc::ptr_eq(other, rule));
    if is_on {
        rules.push(rule.clone());
    }
    if rule.action == Action::Block && !rule.paths().is_empty() {
        // No tool has an empty name, so these are the paths that are kept from all.
        let blocking = rules.iter().filter(|rule| rule.action == Action::Block);
        let blocked = blocking.flat_map(|rule| rule.paths_for("")).cloned().collect();
        host.system.sandbox.change_settings(|settings| settings.blocked = Arc::new(blocked));
    }
}
