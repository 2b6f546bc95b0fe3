//! `selkie trust`, `selkie approvals` and `selkie types`.

use std::path::{Path, PathBuf};

use super::{App, Outcome, done, usage};
use crate::builtin;
use crate::folders::Folders;
use crate::gate::{Grant, kept_key};
use crate::skill::trust;

pub fn trust(revoke: bool) -> Outcome {
    let folders = Folders::new(None, None)?;
    let root = folders.repository.display();
    if revoke {
        folders.project().into_iter().try_for_each(|folder| folders.distrust(folder))?;
        return done(format!("{root} is no longer trusted."));
    }
    folders.project().into_iter().try_for_each(|folder| folders.trust(folder))?;
    let mut code: Vec<_> = folders.project().into_iter().flat_map(trust::code).collect();
    let granting = folders.project().into_iter().flat_map(trust::granting_files);
    code.extend(granting.filter(|path| is_worth_naming(path)));
    let files: String = code.iter().map(|path| format!("\n  {}", folders.short(path).display())).collect();
    done(format!("{root} is trusted until its code changes.{files}"))
}

/// Settings and hooks are, and Markdown only if it allows tools.
fn is_worth_naming(path: &Path) -> bool {
    path.extension().is_none_or(|extension| extension != "md")
        || std::fs::read_to_string(path).is_ok_and(|text| text.contains("allowed-tools"))
}

pub fn approvals(app: &App, revoke: Option<&str>) -> Outcome {
    let (store, key) = (&app.selkie.host.system.store, kept_key(&app.selkie.host.system.folders));
    let kept: Vec<Grant> = app.block_on(store.get(key.clone()))?.unwrap_or_default();
    let revoked = match revoke {
        None if kept.is_empty() => return done("No answers are kept for this project."),
        None => {
            return done(
                (1..).zip(&kept).map(|(number, grant)| format!("{number}. {grant}\n")).collect::<String>(),
            );
        }
        Some("all") => &kept[..],
        Some(number) => {
            match number.parse::<usize>().ok().and_then(|number| kept.get(number.checked_sub(1)?..number)) {
                Some(one) => one,
                None => {
                    return Ok(usage(format!(
                        "there is no kept answer {number}; `selkie approvals` lists them"
                    )));
                }
            }
        }
    };
    let forget = async |all: Option<Vec<Grant>>| {
        Ok(Some(all.into_iter().flatten().filter(|grant| !revoked.contains(grant)).collect()))
    };
    app.block_on(store.update(key, forget))?;
    done(revoked.iter().map(|grant| format!("Revoked {grant}\n")).collect::<String>())
}

pub fn types(folder: Option<PathBuf>) -> Outcome {
    let folders = Folders::new(None, None)?;
    let folder = folder.map_or_else(|| folders.config.join("types"), |folder| folders.resolve(folder));
    builtin::unpack(&builtin::TYPES, &folder)?;
    let settings = serde_json::json!({ "runtime.version": "Lua 5.4", "workspace.library": [folder] });
    crate::terminal::say(format!(
        "Wrote the definitions to {}. Put this in a .luarc.json beside your Lua:",
        folder.display()
    ));
    done(format!("{settings:#}"))
}
