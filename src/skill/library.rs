//! All skills, after precedence: project beats user beats built-in.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use indexmap::IndexMap;

use super::trust::{self, MCP_FILE};
use super::{Origin, SERVERS, Skill, discover};
use crate::builtin;
use crate::error::{Error, Result, fail};
use crate::folders::{Folders, PROJECT, SHARED_SKILLS};
use crate::rank::{self, Corpus};

/// How much a word counts in a name, a trigger, a description, a tool's name and the start of the body.
const WEIGHTS: [f32; 5] = [3.0, 0.7, 1.0, 0.4, 0.4];

/// A skill that could not be loaded, or was passed over.
#[derive(Clone)]
pub struct Problem {
    pub path: PathBuf,
    pub error: Error,
}

#[derive(Clone, Default)]
pub struct Library {
    /// The skills that can be activated, the winning origin first.
    pub skills: IndexMap<String, Rc<Skill>>,
    /// The folders that are capabilities. A skill without a plugin does not shadow these.
    pub plugins: IndexMap<String, Rc<Skill>>,
    /// Skills that the user has switched off.
    pub disabled: Vec<Rc<Skill>>,
    pub problems: Vec<Problem>,
    /// The folders that skills were looked for in.
    pub roots: Vec<PathBuf>,
    /// The project's folders whose code may run, from its root down.
    pub trusted: Vec<PathBuf>,
    corpus: OnceCell<Corpus>,
    triggers: OnceCell<Vec<(usize, Vec<String>)>>,
}

impl Library {
    /// A skill of `previous` whose file has become unreadable stays as it was.
    pub fn discover(folders: &Folders, disabled: &[String], previous: &Self) -> Self {
        let mut library = Self::default();
        let user = ["caps", "skills"].map(|name| folders.config.join(name));
        let user: Vec<_> =
            user.into_iter().chain(SHARED_SKILLS.map(|shared| folders.home.join(shared))).collect();
        let (trusted, untrusted): (Vec<_>, Vec<_>) =
            folders.project().into_iter().partition(|f| folders.is_trusted(f));
        let roots = |project: &[&Path]| -> Vec<PathBuf> {
            let roots = project.iter().rev().flat_map(|folder| trust::skill_roots(folder));
            roots.filter(|root| !user.contains(root)).collect()
        };
        let (mut seen, mut found) = (HashSet::new(), Vec::new());
        let inside = |real: &Path| folders.is_open_to_project(real);
        let mut search = |roots: Vec<PathBuf>, origin, found: &mut Vec<_>| {
            let allowed = (origin == Origin::Untrusted).then_some(&inside as _);
            found.extend(roots.iter().flat_map(|root| discover::find(root, origin, allowed, &mut seen)));
            library.roots.extend(roots.into_iter().filter(|_| origin != Origin::Untrusted));
        };
        search(roots(&trusted), Origin::Project, &mut found);
        search(user.clone(), Origin::User, &mut found);
        found.extend(builtins());
        search(roots(&untrusted), Origin::Untrusted, &mut found);

        for skill in found {
            let skill = skill.map(Rc::new).or_else(|problem| {
                let working = previous.all().find(|skill| skill.path == problem.path);
                let working = working.cloned().ok_or(());
                library.problems.push(problem);
                working
            });
            match skill {
                Ok(skill) if disabled.contains(&skill.name) => library.disabled.push(skill),
                Ok(skill) => library.add(skill),
                Err(()) => {}
            }
        }
        for folder in untrusted.iter().filter(|folder| folder.join(PROJECT) != folders.config) {
            let files = [folder.join(PROJECT).join("init.lua"), folder.join(MCP_FILE)];
            files.into_iter().filter(|path| path.exists()).for_each(|path| library.report_untrusted(path));
        }
        library.trusted = trusted.into_iter().map(PathBuf::from).collect();
        library
    }

    pub fn get(&self, name: &str) -> Result<&Rc<Skill>> {
        let loosely = || self.skills.values().find(|skill| skill.name.eq_ignore_ascii_case(name.trim()));
        if let Some(skill) = self.skills.get(name).or_else(loosely).or_else(|| self.plugins.get(name)) {
            return Ok(skill);
        }
        let in_its_folder =
            |path: &Path| path.parent().and_then(Path::file_name).is_some_and(|folder| folder == name);
        if let Some(problem) = self.problems.iter().find(|problem| in_its_folder(&problem.path)) {
            fail!("skill {name:?} cannot be loaded: {}", problem.error);
        }
        fail!(
            "unknown skill {name:?}{}",
            crate::text::suggestion(name, self.skills.keys().map(String::as_str))
        )
    }

    pub fn all(&self) -> impl Iterator<Item = &Rc<Skill>> {
        self.skills.values().chain(self.plugins.values())
    }

    /// The best matches, best first. A skill's exact name always finds it.
    pub fn search(&self, query: &str, limit: usize) -> Vec<&Rc<Skill>> {
        let corpus = self.corpus.get_or_init(|| {
            let lists: Vec<_> =
                self.skills.values().map(|s| [s.triggers().join(", "), s.tool_names().join(" ")]).collect();
            let documents = self.skills.values().zip(&lists);
            Corpus::new(
                documents
                    .map(|(s, [triggers, tools])| [&*s.name, triggers, &s.description, tools, s.opening()]),
                WEIGHTS,
            )
        });
        let named = self.skills.get_index_of(query.trim());
        let ranked = corpus.search(query, limit).into_iter().filter(|found| Some(*found) != named);
        named.into_iter().chain(ranked).take(limit).map(|found| &self.skills[found]).collect()
    }

    /// The skills with a trigger in `text`, the one with the most first.
    pub fn triggered(&self, text: &str) -> Vec<&Rc<Skill>> {
        let triggers = self.triggers.get_or_init(|| {
            let lowered =
                |skill: &Rc<Skill>| skill.triggers().iter().map(|t| t.to_lowercase()).collect::<Vec<_>>();
            self.skills
                .values()
                .map(lowered)
                .enumerate()
                .filter(|(_, triggers)| !triggers.is_empty())
                .collect()
        });
        // A request is at the start of a message. What follows is material, such as piped input.
        let text = text[..text.floor_char_boundary(2000)].to_lowercase();
        let hits =
            |triggers: &[String]| triggers.iter().filter(|trigger| rank::mentions(&text, trigger)).count();
        let mut found: Vec<_> =
            triggers.iter().map(|(at, all)| (hits(all), *at)).filter(|(hits, _)| *hits > 0).collect();
        found.sort_by_key(|&(hits, _)| std::cmp::Reverse(hits));
        found.into_iter().map(|(_, at)| &self.skills[at]).collect()
    }

    /// Adds a skill that is not a file. It replaces any of its name.
    pub fn insert(&mut self, skill: Rc<Skill>) {
        self.skills.insert(skill.name.clone(), skill);
        self.corpus.take();
        self.triggers.take();
    }

    fn add(&mut self, skill: Rc<Skill>) {
        let has_plugin = skill.has_plugin();
        if skill.origin == Origin::Untrusted && (has_plugin || !skill.field(SERVERS).is_null()) {
            self.report_untrusted(skill.path.clone());
        }
        let is_capability = has_plugin && skill.origin != Origin::Untrusted;
        let mut winner = None;
        if is_capability {
            winner = Some(self.plugins.entry(skill.name.clone()).or_insert_with(|| skill.clone()).clone());
        }
        // Tools that are always there and have nothing to teach need no line in the catalog.
        let teaches = !(is_capability && skill.opening().is_empty() && skill.is_visible());
        match self.plugins.get(&skill.name).filter(|_| skill.origin == Origin::Untrusted) {
            Some(capability) => winner = Some(capability.clone()),
            None if teaches && winner.as_ref().is_none_or(|winner| Rc::ptr_eq(winner, &skill)) => {
                winner = Some(self.skills.entry(skill.name.clone()).or_insert_with(|| skill.clone()).clone());
            }
            None => {}
        }
        if let Some(winner) = winner.filter(|winner| !Rc::ptr_eq(winner, &skill)) {
            let (name, by, lost) = (&skill.name, winner.path.display(), skill.path.display());
            let error = Error::new(format!("skill {name:?}: {lost} is shadowed by {by}"));
            self.problems.push(Problem { path: skill.path.clone(), error });
        }
    }

    fn report_untrusted(&mut self, path: PathBuf) {
        let message =
            format!("{}: nothing of it runs until you have read it and typed `selkie trust`", path.display());
        self.problems.push(Problem { path, error: Error::new(message) });
    }
}

fn builtins() -> impl Iterator<Item = Result<Skill, Problem>> {
    [("caps", &builtin::CAPS), ("skills", &builtin::SKILLS)].into_iter().flat_map(|(name, parent)| {
        parent.dirs().filter_map(move |folder| {
            let path = Path::new(&format!("builtin:{name}")).join(folder.path()).join("SKILL.md");
            let skill = Skill::new(builtin::read(folder, "SKILL.md")?.into(), path.clone(), Origin::Builtin);
            Some(
                skill
                    .map(|skill| Skill { builtin: Some(folder), ..skill })
                    .map_err(|error| Problem { path, error }),
            )
        })
    })
}
