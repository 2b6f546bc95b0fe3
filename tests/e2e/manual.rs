//! The manual's samples do their work, and its links lead somewhere.

use std::path::{Path, PathBuf};

use crate::support::*;

fn pages() -> Vec<(PathBuf, String)> {
    let docs = std::fs::read_dir(format!("{ROOT}/docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.chain(["README.md", "CHANGELOG.md"].map(|name| Path::new(ROOT).join(name)));
    let pages = pages.filter(|path| path.extension().is_some_and(|ending| ending == "md"));
    pages.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn each_lua_sample_does_its_work() {
    for (path, text) in pages() {
        let name = path.file_stem().unwrap().to_str().unwrap().to_lowercase();
        let tests = Path::new(ROOT).join(format!("tests/manual/{name}_test.lua"));
        assert!(tests.exists() || !text.contains("\n```lua"), "{} is missing", tests.display());
    }
    World::new().run(&["test", &format!("{ROOT}/tests/manual")]).ok();
}

/// A sample whose fence names a file is saved there.
#[test]
fn the_skills_in_the_manual_pass_their_checks_and_their_own_tests() {
    let mut tested = 0;
    for (path, text) in pages() {
        let world = World::new();
        let blocks = text.split("\n```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
        let files: Vec<_> =
            blocks.filter_map(|(fence, code)| Some((fence.split_once(' ')?.1, code))).collect();
        for (file, code) in &files {
            world.write(&format!("selkie/{file}"), code);
        }
        if files.iter().any(|(file, _)| file.ends_with("SKILL.md")) {
            assert_eq!(world.run(&["skill", "check", "../selkie"]).ok(), "ok\n", "{}", path.display());
        }
        if files.iter().any(|(file, _)| file.ends_with("_test.lua")) {
            world.run(&["test", "../selkie"]).ok();
            tested += 1;
        }
    }
    assert!(tested > 0);
}

#[test]
fn each_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let mut broken = Vec::new();
    for (path, text) in pages() {
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let content = std::fs::read_to_string(&target).unwrap_or_default();
            let has_section = content.lines().any(|line| line.starts_with('#') && anchor(line) == section);
            if !target.exists() || !section.is_empty() && !has_section {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}
