//! All capabilities, and which of their tools a set of active skills makes visible.

use std::cell::{LazyCell, RefCell};
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use indexmap::IndexMap;

use super::tool::Tool;
use crate::error::{Result, fail};
use crate::skill::{Library, SERVERS, Skill};

pub type Tools = Rc<[Rc<Tool>]>;
/// Asks something slow, such as a server, for its tools.
pub type Lister = Box<dyn Fn() -> LocalBoxFuture<'static, Result<Listing>>>;
type Declared = LazyCell<Result<Tools>, Box<dyn FnOnce() -> Result<Tools>>>;

pub struct Capability {
    pub name: String,
    pub visible: bool,
    /// The SKILL.md that declares it, if any.
    pub skill: Option<Rc<Skill>>,
    source: Source,
}

/// What a capability says of itself once it has been started.
pub struct Listing {
    pub tools: Tools,
    /// More for the model to read on activation.
    pub instructions: Option<String>,
}

enum Source {
    Declared(Declared),
    Listed(Lister, RefCell<Option<Listing>>),
}

impl Capability {
    /// One whose tools are known without running anything. They are read when first needed.
    pub fn declared(
        name: &str,
        visible: bool,
        skill: Option<Rc<Skill>>,
        tools: impl FnOnce() -> Result<Tools> + 'static,
    ) -> Rc<Self> {
        let source = Source::Declared(LazyCell::new(Box::new(tools)));
        Rc::new(Self { name: name.into(), visible, skill, source })
    }

    pub fn listed(name: &str, visible: bool, list: Lister) -> Rc<Self> {
        Rc::new(Self {
            name: name.into(),
            visible,
            skill: None,
            source: Source::Listed(list, RefCell::default()),
        })
    }

    /// Its tools, as far as they are known without waiting.
    pub fn known(&self) -> Result<Tools> {
        match &self.source {
            Source::Declared(tools) => (*tools).clone(),
            Source::Listed(_, listing) => {
                Ok(listing.borrow().as_ref().map(|listing| listing.tools.clone()).unwrap_or_default())
            }
        }
    }

    pub fn instructions(&self) -> Option<String> {
        let Source::Listed(_, listing) = &self.source else { return None };
        listing.borrow().as_ref()?.instructions.clone()
    }

    pub fn is_listed(&self) -> bool {
        matches!(self.source, Source::Listed(..))
    }

    pub async fn tools(&self) -> Result<Tools> {
        if let Source::Listed(list, tools) = &self.source
            && tools.borrow().is_none()
        {
            tools.replace(Some(list().await?));
        }
        self.known()
    }

    /// Has the tools listed again when they are next needed.
    pub fn forget(&self) {
        if let Source::Listed(_, tools) = &self.source {
            tools.take();
        }
    }
}

#[derive(Clone, Default)]
pub struct Capabilities(pub IndexMap<String, Rc<Capability>>);

impl Capabilities {
    /// `cap_x` also names the capability `x`.
    pub fn get(&self, name: &str) -> Option<&Rc<Capability>> {
        self.0.get(name).or_else(|| self.0.get(name.strip_prefix("cap_")?))
    }

    /// The capabilities that activating `skill` reveals.
    pub fn revealed_by(&self, skill: &Skill) -> Vec<Rc<Capability>> {
        let own = self.0.contains_key(&skill.name).then(|| skill.name.clone());
        let servers = skill.field(SERVERS).as_object().into_iter().flat_map(|servers| servers.keys());
        // A server whose name was taken has a suffix.
        let servers = servers.flat_map(|name| {
            [format!("{name}-mcp"), name.clone()].into_iter().find(|n| self.0.contains_key(n))
        });
        self.with_required(
            own.into_iter().chain(skill.cap_groups()).chain(skill.requires()).chain(servers).collect(),
        )
    }

    /// The capabilities that are visible with `active` skills, starting from `base` or else the usual ones.
    pub fn visible(
        &self,
        library: &Library,
        base: Option<&[String]>,
        active: &[String],
    ) -> Vec<Rc<Capability>> {
        let usual =
            || self.0.values().filter(|capability| capability.visible).map(|c| c.name.clone()).collect();
        let mut visible = self.with_required(base.map_or_else(usual, <[String]>::to_vec));
        for capability in
            active.iter().filter_map(|name| library.get(name).ok()).flat_map(|s| self.revealed_by(s))
        {
            if !visible.iter().any(|known| Rc::ptr_eq(known, &capability)) {
                visible.push(capability);
            }
        }
        visible
    }

    /// Every tool that is known without waiting. A broken capability has none.
    pub fn known(&self) -> impl Iterator<Item = Rc<Tool>> {
        self.0.values().filter_map(|capability| capability.known().ok()).flat_map(|tools| tools.to_vec())
    }

    /// The capabilities that have a tool of this name, or would list one, going by its prefix.
    pub fn owners(&self, tool: &str) -> impl Iterator<Item = &Rc<Capability>> {
        self.0.values().filter(move |capability| match &capability.skill {
            Some(skill) => skill.text.contains(tool) && skill.tool_names().contains(&tool),
            None => {
                let prefixed = tool.strip_prefix(&capability.name).is_some_and(|rest| rest.starts_with('_'));
                capability.is_listed() && prefixed
                    || capability.known().is_ok_and(|all| all.iter().any(|t| t.name() == tool))
            }
        })
    }

    /// The tool of this name, visible or not. One that is always visible goes before a hidden one of its name.
    pub async fn find(&self, name: &str) -> Result<Option<Rc<Tool>>> {
        let named = |tools: Tools| tools.iter().find(|tool| tool.name() == name).cloned();
        for capability in self.0.values().filter(|capability| capability.visible) {
            if let Some(tool) = capability.tools().await.ok().and_then(named) {
                return Ok(Some(tool));
            }
        }
        let mut found = Vec::new();
        for owner in self.owners(name) {
            found.extend(named(owner.tools().await?));
        }
        found.iter().skip(1).try_for_each(|second| self.check_clash(second))?;
        Ok(found.pop())
    }

    /// Fails if another capability has a tool of this one's name.
    pub fn check_clash(&self, tool: &Rc<Tool>) -> Result<()> {
        match self.known().find(|other| other.name() == tool.name() && !Rc::ptr_eq(other, tool)) {
            Some(other) => {
                fail!(
                    "capabilities {:?} and {:?} both have a tool named {}; rename one",
                    other.capability,
                    tool.capability,
                    tool.name()
                )
            }
            None => Ok(()),
        }
    }

    fn with_required(&self, mut names: Vec<String>) -> Vec<Rc<Capability>> {
        let (mut found, mut next) = (Vec::<Rc<Capability>>::new(), 0);
        while let Some(name) = names.get(next) {
            next += 1;
            if let Some(capability) =
                self.get(name).filter(|new| !found.iter().any(|old| Rc::ptr_eq(old, new)))
            {
                names.extend(capability.skill.iter().flat_map(|skill| skill.requires()));
                found.push(capability.clone());
            }
        }
        found
    }
}
