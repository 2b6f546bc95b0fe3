//! Builds each command's confinement, and keeps what the next one can use again. It lives on a thread of its own.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use indexmap::IndexMap;

use super::confinement::{Confinement, Inside};
use super::environment::{self, Variables};
use super::layout::{Layout, Use};
use super::own_caches::OwnCaches;
use super::plan::Plan;
use super::platform::{Enclosure, Platform, Walls};
use super::policy::Policy;
use super::scan::Scan;
use super::temp::Temp;
use super::{GitUse, Request, Settings};
use crate::error::Result;
use crate::executor::locked;
use crate::files::Stamp;
use crate::folders::Folders;
use crate::skill::SkillFolders;

/// A script may leave thousands of sessions open. Beyond this many, those that are idle keep only their files.
const MAX_ENCLOSURES: usize = 32;
/// The walls that a session keeps for its next commands.
const MAX_WALLS: usize = 4;

/// What sandboxed commands have made. The gate looks here too.
#[derive(Default)]
pub struct Made {
    /// The files that would be hidden if the user had made them, as the commands left them.
    pub files: HashMap<PathBuf, Stamp>,
    /// By session.
    pub temps: HashMap<Option<String>, Arc<Temp>>,
}

#[derive(Default)]
pub struct Builder {
    policy: Option<Policy>,
    scan: Option<Scan>,
    pub made: Arc<Mutex<Made>>,
    /// By session, the one that was used last at the end.
    rooms: IndexMap<Option<String>, Room>,
    platform: Platform,
}

struct Room {
    enclosure: Arc<Enclosure>,
    /// Only the weaker sandbox has them.
    own_caches: Option<Arc<OwnCaches>>,
    walls: Vec<(Arc<Layout>, Arc<Walls>)>,
}

impl Builder {
    /// Takes in what has changed on disk and in the settings.
    pub fn catch_up(
        &mut self,
        folders: &Folders,
        skills: Arc<SkillFolders>,
        settings: Arc<Settings>,
    ) -> Result<()> {
        self.scan.get_or_insert_with(|| Scan::new(folders.repository.clone())).refresh(folders, &settings)?;
        if !self.policy.as_ref().is_some_and(|policy| policy.is_current(&skills, &settings)) {
            self.policy = Some(Policy::new(folders, skills, settings)?);
        }
        Ok(())
    }

    /// `env` is Selkie's own, less its keys.
    pub fn confine(
        &mut self,
        folders: &Arc<Folders>,
        request: &Request,
        settings: &Settings,
        mut env: Variables,
    ) -> Result<Confinement> {
        let mut room = match self.rooms.shift_remove(&request.session) {
            Some(room) => room,
            None => self.new_room(folders, &request.session)?,
        };
        let (policy, scan) = self.policy.as_ref().zip(self.scan.as_ref()).expect("it has caught up");
        let (enclosure, made) = (room.enclosure.clone(), locked(&self.made).files.clone());
        let (own_caches, mut private) = (room.own_caches.clone(), enclosure.folders.clone());
        environment::narrow(&mut env);
        env.extend(enclosure.env.clone());
        if let Some(caches) = &own_caches
            && let Some((folder, variables)) = caches.in_use(folders)?
        {
            private.push((folder.clone(), Use::Private(folder)));
            env.extend(variables);
        }
        let (layout, mask) =
            Plan { folders, settings, policy, scan, request, private: &private, made: &made }.layout();
        let walls = room.walls_for(&layout);
        self.rooms.insert(request.session.clone(), room);

        for (name, value) in &settings.env {
            env.extend(
                value
                    .clone()
                    .map(Into::into)
                    .or_else(|| std::env::var_os(name))
                    .map(|value| (name.into(), value)),
            );
        }
        let made = if request.unlocked.is_empty() && request.git == GitUse::None {
            Some(self.made.clone())
        } else {
            None
        };
        let inside = Inside { folders: folders.clone(), layout, enclosure, own_caches, walls: walls?, made };
        Ok(Confinement::sandboxed(request.access, env, mask, inside))
    }

    /// The session's private folder, which is made if need be.
    pub fn temp(&self, session: &Option<String>) -> Result<Arc<Temp>> {
        let known = locked(&self.made).temps.get(session).cloned();
        let temp = known.map_or_else(|| Temp::new().map(Arc::new), Ok)?;
        locked(&self.made).temps.insert(session.clone(), temp.clone());
        Ok(temp)
    }

    pub fn end_session(&mut self, session: Option<String>) {
        self.rooms.shift_remove(&session);
        let temp = locked(&self.made).temps.remove(&session);
        drop(temp);
    }

    /// Removes the private folders, even if a command that was never started still refers to them.
    pub fn end_sessions(&mut self) {
        self.rooms.clear();
        let temps = std::mem::take(&mut locked(&self.made).temps);
        temps.values().for_each(|temp| temp.remove());
    }

    fn new_room(&mut self, folders: &Folders, session: &Option<String>) -> Result<Room> {
        let is_idle = |room: &Room| Arc::strong_count(&room.enclosure) == 1;
        if self.rooms.len() >= MAX_ENCLOSURES
            && let Some(oldest) = self.rooms.values().position(is_idle)
        {
            self.rooms.shift_remove_index(oldest);
        }
        let temp = self.temp(session)?;
        let caches = &self.policy.as_ref().expect("it has caught up").caches;
        let enclosure = self.platform.enclosure(folders, caches, temp.clone())?;
        let own_caches = enclosure.weakness.as_ref().map(|_| Arc::new(OwnCaches::new(folders, temp)));
        Ok(Room { enclosure: enclosure.into(), own_caches, walls: Vec::new() })
    }
}

impl Room {
    fn walls_for(&mut self, layout: &Arc<Layout>) -> Result<Arc<Walls>> {
        let walls = match self.walls.iter().position(|(known, _)| known == layout) {
            Some(at) => self.walls.remove(at).1,
            None => self.enclosure.walls(layout)?.into(),
        };
        self.walls.insert(0, (layout.clone(), walls.clone()));
        self.walls.truncate(MAX_WALLS);
        Ok(walls)
    }
}
