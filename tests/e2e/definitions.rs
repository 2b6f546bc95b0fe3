//! The Lua API, its type definitions, its reference page and the docs' samples all agree.

use std::collections::BTreeSet;

use crate::support::*;

/// A class or a function in lua/types, with the comment lines above it.
struct Definition {
    comments: Vec<String>,
    /// As `selkie.fs.read(path)` or `Session:ask(text, options)`.
    function: Option<String>,
}

fn definitions() -> Vec<Definition> {
    let mut all = Vec::new();
    for file in ["selkie", "session", "host", "values", "ui"] {
        let text = std::fs::read_to_string(format!("{ROOT}/lua/types/{file}.lua")).unwrap();
        for block in text.split("\n\n") {
            let comments =
                block.lines().filter_map(|line| line.strip_prefix("---")).map(String::from).collect();
            let function =
                block.lines().find_map(|line| line.strip_prefix("function ")?.strip_suffix(" end"));
            let is_module = |name: &str| name.starts_with(char::is_lowercase) && !name.starts_with("selkie");
            let function =
                function.map(|name| if is_module(name) { format!("selkie.{name}") } else { name.into() });
            all.push(Definition { comments, function });
        }
    }
    all
}

#[test]
fn the_api_and_its_definitions_have_the_same_names() {
    let listing = "for name, value in pairs(selkie) do
          local is_module = type(value) == 'table' and name ~= 'store' and name ~= 'folders'
          for member in pairs(is_module and value or {}) do print('selkie.' .. name .. '.' .. member) end
          print('selkie.' .. name)
        end
        for _, class in pairs(debug.getregistry()['selkie.classes']) do
          for method in pairs(class.__index) do print(class.__name .. ':' .. method) end
        end";
    let actual: BTreeSet<_> = World::new().lua(listing).ok().lines().map(String::from).collect();
    let mut defined = BTreeSet::new();
    for Definition { comments, function } in definitions() {
        defined.extend(function.map(|name| {
            name.split('(').next().unwrap().replace("Mcp", "").replace("Csv", "csv_").to_lowercase()
        }));
        let module = comments
            .iter()
            .find_map(|line| line.strip_prefix("@class "))
            .filter(|name| !name.contains(char::is_uppercase));
        let fields = comments.iter().filter_map(|line| line.strip_prefix("@field ")?.split(' ').next());
        defined.extend(fields.filter_map(|field| Some(format!("{}.{field}", module?))));
    }
    assert_eq!(actual.symmetric_difference(&defined).collect::<Vec<_>>(), Vec::<&String>::new());
}

/// A type, and the words after it. A type ends at a space that is outside brackets and follows no `:` or `,`.
fn split_type(text: &str) -> (&str, &str) {
    let mut depth = 0;
    for (at, c) in text.char_indices() {
        depth += i32::from("({<".contains(c)) - i32::from(")}>".contains(c));
        if c == ' '
            && depth == 0
            && text[..at].matches('"').count().is_multiple_of(2)
            && !text[..at].ends_with([':', ','])
        {
            return (&text[..at], &text[at + 1..]);
        }
    }
    (text, "")
}

fn reference() -> String {
    let mut page = "# Lua API\n\nGenerated from lua/types by `UPDATE=1 cargo test reference`. `selkie types` installs those \
        definitions for your editor. A `?` marks what is optional, and a value at the end of a description is the default.\n"
        .to_owned();
    for Definition { comments, function } in definitions() {
        let class = comments.iter().find_map(|line| line.strip_prefix("@class "));
        let is_module =
            class.is_some_and(|name| !name.contains(char::is_uppercase) || name == "selkie.Session");
        let Some(title) = function.as_deref().or(class) else { continue };
        page += &format!("\n{} `{title}`\n\n", if is_module { "##" } else { "###" });
        let prose: Vec<_> =
            comments.iter().filter(|line| !line.starts_with('@')).map(String::as_str).collect();
        let entry = |line: &String| {
            let (tag, rest) = line.split_once(' ')?;
            let (name, rest) = match tag {
                "@param" | "@field" => {
                    rest.split_once(' ').map(|(name, rest)| (format!("`{name}`"), rest))?
                }
                "@return" => ("returns".into(), rest),
                _ => return None,
            };
            let (kind, about) = split_type(rest);
            Some(format!("- {name} `{kind}` {about}").trim_end().to_owned())
        };
        let parts = [prose.join(" "), comments.iter().filter_map(entry).collect::<Vec<_>>().join("\n")];
        page += &parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n");
        page = page.trim_end().to_owned() + "\n";
    }
    page
}

#[test]
fn the_reference_page_is_generated_from_the_definitions() {
    let path = format!("{ROOT}/docs/lua-api.md");
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(&path, reference()).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == reference(), "run: UPDATE=1 cargo test reference");
}

#[test]
fn the_definitions_are_installed_for_an_editor() {
    let world = World::new();
    assert_eq!(world.run(&["types"]).json()["workspace.library"][0], json!(world.path("selkie/types")));
    has(world.read("selkie/types/selkie.lua"), "---@meta selkie");
}
