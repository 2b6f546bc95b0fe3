//! The macOS sandbox: a Seatbelt profile, in which the last rule that matches wins.
#![cfg_attr(target_os = "linux", allow(dead_code, reason = "compiled on Linux only to be tested"))]

use std::path::{Path, PathBuf};

use super::policy::{Access, ChildSetup, Policy, Request};
use crate::error::{Result, fail};
use crate::files::secret;
use crate::folders::Folders;

const PROGRAM: &str = "/usr/bin/sandbox-exec";
const OPENING: &str = r#"(version 1) (deny default)
(allow process-exec process-fork sysctl-read file-read-metadata)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read-data (literal "/"))
(allow file-read* file-write-data (subpath "/dev/fd"))
"#;

#[derive(Default)]
pub struct Cache;

/// Paths are passed as parameters, so that none can be read as part of the profile.
pub struct Walls {
    profile: String,
    paths: Vec<PathBuf>,
}

impl Cache {
    pub fn walls(&mut self, policy: &Policy, folders: &Folders, request: &Request) -> Result<Walls> {
        if !Path::new(PROGRAM).exists() {
            fail!("this system has neither Landlock nor Seatbelt");
        } else if !request.blocked.is_empty() {
            fail!("Seatbelt cannot hide the paths that your rules block");
        }
        Ok(Walls::new(policy, request.access, folders, &request.shown))
    }
}

impl Walls {
    fn new(policy: &Policy, access: Access, folders: &Folders, shown: &[PathBuf]) -> Self {
        let mut walls = Self { profile: OPENING.into(), paths: Vec::new() };
        let mut reading: Vec<_> =
            policy.system.iter().chain(&policy.trees).map(|path| (path, "allow")).collect();
        reading.extend(policy.hidden.iter().map(|path| (path, "deny")));
        reading.sort();
        if access == Access::Write {
            walls.rule("allow file-write*", &folders.workspace, "");
        }
        reading
            .into_iter()
            .for_each(|(path, verdict)| walls.rule(&format!("{verdict} file-read*"), path, ""));
        let escaped = |names: &[&str]| names.join("|").replace('.', r"\.");
        let (names, endings) =
            (escaped(&[&secret::NAMES[..], &secret::FOLDERS].concat()), escaped(&secret::ENDINGS));
        let secrets = format!(
            r#"(regex #"(/({names})|{endings}|/\.env\.[^/]*)(/|$)") (require-not (regex #"({})$"))"#,
            secret::EXAMPLES.join("|")
        );
        policy.trees.iter().for_each(|tree| walls.rule("deny file-read-data file-write*", tree, &secrets));
        if folders.home.starts_with(&folders.workspace) {
            walls.rule("deny file-read-data file-write*", &folders.home, r#"(regex #"/\.")"#);
        }
        policy.protected.iter().for_each(|path| walls.rule("deny file-write*", path, ""));
        walls.rule("deny file-write-unlink", &folders.workspace, r#"(regex #"/\.(git|agents|claude)$")"#);
        shown.iter().for_each(|path| walls.rule("allow file-read*", path, ""));
        policy
            .devices
            .iter()
            .chain([&policy.temp])
            .for_each(|path| walls.rule("allow file-read* file-write*", path, ""));
        walls
    }

    fn rule(&mut self, verdict: &str, path: &Path, condition: &str) {
        let number = self.paths.len();
        self.profile += &format!("({verdict} (require-all (subpath (param \"P{number}\")) {condition}))\n");
        self.paths.push(path.into());
    }

    pub fn launcher(&self) -> Vec<String> {
        let paths =
            self.paths.iter().enumerate().map(|(number, path)| format!("-DP{number}={}", path.display()));
        [PROGRAM.into()]
            .into_iter()
            .chain(paths)
            .chain(["-p", &self.profile, "--"].map(String::from))
            .collect()
    }

    pub fn setup(&self) -> Option<ChildSetup> {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::skill::SkillFolders;

    #[test]
    fn a_path_never_becomes_part_of_the_profile() {
        let scratch = tempfile::Builder::new().prefix("\") (allow default) (\"").tempdir().unwrap();
        let folders = Folders::new(Some(scratch.path().join("selkie")), Some(scratch.path().into())).unwrap();
        let policy = Policy::new(&folders, &SkillFolders::default(), scratch.path().join("temp"));
        let walls = Walls::new(&policy, Access::Write, &folders, &[]);
        assert!(walls.paths.contains(&folders.workspace));
        assert!(!walls.profile.contains("allow default"));
        assert_eq!(walls.profile.matches('(').count(), walls.profile.matches(')').count());
    }
}
