//! `@path` in a message attaches that file.

use crate::agent::Ask;
use crate::error::{Result, fail};
use crate::executor::unblock;
use crate::model::Image;
use crate::system::System;
use crate::{files, text};

const MAX_TEXT: u64 = 1 << 20;
const IMAGES: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];

/// A word after `@` that names no file, such as a person's handle, is left alone.
pub async fn attach(message: &str, system: &System) -> Result<Ask> {
    let (mut ask, folders) = (Ask::from(message), &system.folders);
    let words = message.replace("\\ ", "\0");
    for word in
        words.split_whitespace().filter_map(|word| word.strip_prefix('@')).map(|word| word.replace('\0', " "))
    {
        let names = [word.as_str(), word.trim_end_matches([',', '.', ';', ':', '?', '!', ')'])];
        let Some(name) = names.into_iter().find(|name| folders.absolute(name).is_file()) else {
            if names[1].contains(['.', '/']) || folders.absolute(names[1]).is_dir() {
                system.events.warn(format!("@{} is not a file, so nothing is attached", names[1]));
            }
            continue;
        };
        let path = folders.resolve(name);
        if path
            .extension()
            .is_some_and(|ending| IMAGES.iter().any(|image| ending.eq_ignore_ascii_case(image)))
        {
            ask.images.push(unblock(move || Image::read(path)).await?);
            continue;
        }
        let content = text::decode(&files::read(&path, MAX_TEXT)?);
        if content.contains('\0') {
            fail!("{name}: is neither text nor an image");
        }
        ask.text += &format!("\n\n<file path={name:?}>\n{}\n</file>", content.trim_end());
    }
    Ok(ask)
}
