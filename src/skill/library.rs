//! All skills, after precedence: project beats user beats built-in.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;

use super::discover::Problem;
use super::install::split_folder_name;
use super::scan::Scan;
use super::{Origin, SERVERS, Skill};
use crate::error::{Error, Result, fail};
use crate::package::Package;
use crate::rank::{self, Corpus};

/// How much a word counts in a name, a trigger, a description, a tool's name and the start of the body.
const WEIGHTS: [f32; 5] = [3.0, 0.7, 1.0, 0.4, 0.4];
const MAX_FITTING: usize = 10;

/// Where skills are, for the sandbox.
#[derive(Default)]
pub struct SkillFolders {
    /// The folders that skills were looked for in.
    pub roots: Vec<PathBuf>,
    /// The folders of the user's skills, and of a trusted project's.
    pub trusted: Vec<PathBuf>,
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
    roots: Vec<PathBuf>,
    /// The project's folders whose code may run, from its root down.
    pub trusted: Vec<PathBuf>,
    pub packages: Vec<Package>,
    folders: OnceCell<Arc<SkillFolders>>,
    corpus: OnceCell<Corpus>,
    triggers: OnceCell<Vec<(usize, Vec<String>)>>,
}

impl Library {
    /// A skill of `previous` whose file has become unreadable stays as it was.
    pub fn new(scan: Scan, previous: &Self) -> Self {
        let mut library =
            Self { roots: scan.roots, trusted: scan.trusted, packages: scan.packages, ..Self::default() };
        for found in scan.skills {
            let skill = match found {
                Ok(skill) => library.under_free_name(skill).map(Rc::new),
                Err(problem) => {
                    let working = previous.all().find(|skill| skill.path == problem.path).cloned();
                    library.problems.push(problem);
                    working
                }
            };
            let is_off = |skill: &Skill| {
                scan.disabled.iter().any(|name| *name == skill.name || name == skill.declared_name())
            };
            match skill {
                Some(skill) if is_off(&skill) => library.disabled.push(skill),
                Some(skill) => library.add(skill),
                None => {}
            }
        }
        for path in scan.untrusted_code {
            library.report_untrusted(path);
        }
        for skill in previous.skills.values().filter(|skill| skill.origin == Origin::Lua) {
            library.insert(skill.clone());
        }
        library
    }

    pub fn folders(&self) -> Arc<SkillFolders> {
        let list = || {
            let trusted = self.all().filter(|skill| matches!(skill.origin, Origin::User | Origin::Project));
            let trusted = trusted.map(|skill| skill.folder().into()).collect();
            Arc::new(SkillFolders { roots: self.roots.clone(), trusted })
        };
        self.folders.get_or_init(list).clone()
    }

    pub fn find(&self, name: &str) -> Option<&Rc<Skill>> {
        let loosely = || self.skills.values().find(|skill| skill.name.eq_ignore_ascii_case(name.trim()));
        let by_source = || {
            let (source, name) = name.split_once(':')?;
            self.skills.get(name).filter(|skill| self.source_of(skill) == source)
        };
        self.skills.get(name).or_else(loosely).or_else(|| self.plugins.get(name)).or_else(by_source)
    }

    pub fn get(&self, name: &str) -> Result<&Rc<Skill>> {
        if let Some(skill) = self.find(name) {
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
        let text = request_in(text).to_lowercase();
        let hits =
            |triggers: &[String]| triggers.iter().filter(|trigger| rank::mentions(&text, trigger)).count();
        let mut found: Vec<_> =
            triggers.iter().map(|(at, all)| (hits(all), *at)).filter(|(hits, _)| *hits > 0).collect();
        found.sort_by_key(|&(hits, _)| std::cmp::Reverse(hits));
        found.into_iter().map(|(_, at)| &self.skills[at]).collect()
    }

    /// The user's and the project's skills that share a word of their name with `text`, or two of their description.
    /// The one that shares most comes first. Built-in skills have everyday names, and rely on their triggers.
    pub fn fitting(&self, text: &str) -> Vec<&Rc<Skill>> {
        let own: Vec<_> = self.skills.values().filter(|skill| skill.origin != Origin::Builtin).collect();
        if own.is_empty() {
            return own;
        }
        let tools: Vec<_> = own.iter().map(|skill| skill.tool_names().join(" ")).collect();
        let shared = |texts: Vec<&str>| {
            Corpus::new(texts.into_iter().map(|text| [text]), [1.0]).shared_words(request_in(text))
        };
        let in_names = shared(own.iter().map(|skill| skill.name.as_str()).collect());
        let in_descriptions = shared(own.iter().map(|skill| skill.description.as_str()).collect());
        let in_tools = shared(tools.iter().map(String::as_str).collect());
        let score = |at: usize| 2 * in_names[at] + in_descriptions[at] + in_tools[at];
        let mut found: Vec<_> = (0..own.len()).filter(|at| score(*at) >= 2).collect();
        found.sort_by_key(|at| std::cmp::Reverse(score(*at)));
        found.into_iter().take(MAX_FITTING).map(|at| own[at]).collect()
    }

    /// Adds a skill that is not a file. It replaces any of its name.
    pub fn insert(&mut self, skill: Rc<Skill>) {
        self.skills.insert(skill.name.clone(), skill);
        self.corpus.take();
        self.triggers.take();
    }

    pub fn remove(&mut self, name: &str) {
        self.skills.retain(|other, _| other != name);
        self.corpus.take();
        self.triggers.take();
    }

    /// Qualifies the name of a skill that would be shadowed. A mere copy of the winner is left out. Capabilities and
    /// built-in skills keep their names, because taking such a name is the way to replace them.
    fn under_free_name(&self, mut skill: Skill) -> Option<Skill> {
        let is_untrusted = skill.origin == Origin::Untrusted;
        let capability = self.plugins.get(&skill.name).filter(|_| is_untrusted);
        let Some(winner) = self.skills.get(&skill.name).or(capability) else { return Some(skill) };
        if skill.origin == Origin::Builtin || skill.has_plugin() && !is_untrusted {
            return Some(skill);
        }
        let whole = |skill: &Skill| crate::files::read(&skill.path, super::file::MAX_SKILL_BYTES).ok();
        if winner.text == skill.text && whole(winner) == whole(&skill) {
            return None;
        }
        let source = self.source_of(&skill);
        let mut qualifier = source.clone();
        for number in 2.. {
            if !self.skills.contains_key(&format!("{qualifier}:{}", skill.name)) {
                break;
            }
            qualifier = format!("{source}-{number}");
        }
        skill.name = format!("{qualifier}:{}", skill.name);
        skill.qualifier = Some(qualifier);
        Some(skill)
    }

    /// One word for where a skill comes from: its package, its collection, `user` or `project`.
    fn source_of(&self, skill: &Skill) -> String {
        let below_root = self.roots.iter().find_map(|root| skill.folder().strip_prefix(root).ok());
        if let Some(package) = &skill.package {
            package.clone()
        } else if let (_, Some(collection)) = split_folder_name(skill.folder()) {
            collection
        } else if let Some(collection) = below_root.and_then(|path| path.parent()?.iter().next()) {
            crate::text::one_line(&collection.to_string_lossy())
        } else if skill.origin == Origin::User {
            "user".into()
        } else {
            "project".into()
        }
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

/// A request is at the start of a message. What follows is material, such as piped input.
fn request_in(message: &str) -> &str {
    &message[..message.floor_char_boundary(2000)]
}
