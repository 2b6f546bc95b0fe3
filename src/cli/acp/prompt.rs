//! An editor's prompt as a message for the agent.

use agent_client_protocol::v1::schema::{ContentBlock, EmbeddedResourceResource};
use reqwest::Url;

use crate::agent::Ask;
use crate::folders::Folders;
use crate::model::Image;

pub fn message(blocks: Vec<ContentBlock>, folders: &Folders) -> Ask {
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for block in blocks {
        match block {
            ContentBlock::Text(block) => texts.push(block.text),
            ContentBlock::Image(image) => {
                images.push(Image { media_type: image.mime_type, data: image.data })
            }
            ContentBlock::ResourceLink(link) => texts.push(as_path(&link.uri, folders)),
            ContentBlock::Resource(embedded) => match embedded.resource {
                EmbeddedResourceResource::TextResourceContents(file) => {
                    texts.push(format!(
                        "<file path={:?}>\n{}\n</file>",
                        as_path(&file.uri, folders),
                        file.text
                    ));
                }
                EmbeddedResourceResource::BlobResourceContents(file) => {
                    texts.push(as_path(&file.uri, folders))
                }
                _ => {}
            },
            // Selkie does not offer to take audio.
            _ => {}
        }
    }
    Ask { text: texts.join("\n"), images, ..Ask::default() }
}

/// A `file:` URI as the path that the file tools take. Any other stays as it is.
fn as_path(uri: &str, folders: &Folders) -> String {
    let Some(url) = Url::parse(uri).ok().filter(|url| url.scheme() == "file") else { return uri.into() };
    let Ok(path) = url.to_file_path() else { return uri.into() };
    let path = folders.short(&folders.resolve(path)).display().to_string();
    match url.fragment() {
        // Editors put the selected lines there.
        Some(part) => format!("{path} ({part})"),
        None => path,
    }
}
