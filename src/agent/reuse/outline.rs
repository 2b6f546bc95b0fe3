//! A request as plain text, without what differs from run to run, so that two can be compared.

use std::fmt::Write;
use std::sync::Arc;

use crate::model::{Content, Message, Model, Prefix};
use crate::session::{Session, Varies};
use crate::text::digest;

/// What a request is made of.
pub struct Request<'a> {
    pub session: &'a Session,
    pub model: &'a Model,
    pub prefix: &'a Prefix,
    pub messages: &'a [Arc<Message>],
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Outline {
    /// A digest of all up to the model's last reply. A first request has none.
    pub after: Option<String>,
    /// All that follows.
    pub text: String,
}

impl Request<'_> {
    /// Leaves out what varies by `ignored` or less, and gives each part to `tidy`.
    pub(super) fn outline(&self, ignored: Varies, tidy: impl Fn(String) -> String) -> Outline {
        let varying = self.session.varying.borrow();
        let mut left_out: Vec<_> =
            varying.iter().filter(|(_, varies)| **varies <= ignored).map(|(text, _)| text).collect();
        left_out.sort_by_key(|text| (std::cmp::Reverse(text.len()), *text));
        let steady = |text: &str| left_out.iter().fold(text.to_owned(), |text, part| without(text, part));

        let tools: Vec<_> = self.prefix.tools.iter().map(|tool| tool.name.as_str()).collect();
        let (model, effort, system) = (&self.model.id, self.prefix.effort, steady(&self.prefix.system));
        let mut text =
            format!("[model] {model}, effort {effort}\n[tools] {}\n[system]\n{system}\n", tools.join(" "));
        let mut end_of_reply = None;
        for message in self.messages {
            let _ = match &**message {
                Message::User(content) => write_content(&mut text, "user", content, steady),
                Message::Tool { content, .. } => write_content(&mut text, "tool", content, steady),
                Message::Assistant(reply) => {
                    let calls =
                        reply.calls().map(|call| serde_json::json!([call.name, call.args]).to_string());
                    // A line break is written as one, so that a path after it does not seem to be part of a word.
                    let calls =
                        calls.collect::<Vec<_>>().join("\n").replace("\\n", "\n").replace("\\t", "\t");
                    writeln!(text, "[assistant]\n{}\n{calls}", reply.text())
                }
            };
            if matches!(**message, Message::Assistant(_)) {
                end_of_reply = Some(text.len());
            }
        }
        let rest = text.split_off(end_of_reply.unwrap_or_default());
        Outline { after: end_of_reply.map(|_| digest(tidy(text).as_bytes())), text: tidy(rest) }
    }
}

fn write_content(
    text: &mut String,
    role: &str,
    content: &Content,
    steady: impl Fn(&str) -> String,
) -> std::fmt::Result {
    let said = steady(&content.full_text());
    if !said.is_empty() || role == "tool" {
        writeln!(text, "[{role}]\n{said}")?;
    }
    content.images.iter().try_for_each(|image| writeln!(text, "[image] {}", image.digest()))
}

/// Takes out one of the paragraphs that a text was joined from.
fn without(text: String, part: &str) -> String {
    if !text.contains(part) {
        return text;
    }
    let padded = format!("\n\n{text}\n\n").replace(&format!("\n\n{part}\n\n"), "\n\n");
    padded.get(2..padded.len() - 2).unwrap_or_default().into()
}
