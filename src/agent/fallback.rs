//! Sends a refused request again without what may have caused the refusal. A fallback is kept only if it helped.

use std::rc::Rc;
use std::sync::Arc;

use super::ask::OnText;
use super::models::{Audience, Models};
use super::prefix;
use crate::error::Result;
use crate::event::Events;
use crate::model::{Assistant, Cause, Failure, Image, Message, Model, Prefix, Request, Reveal};
use crate::session::{Record, Session};

pub struct Fallbacks {
    pub models: Rc<Models>,
    pub events: Rc<Events>,
}

impl Fallbacks {
    /// Gives the reply of the first fallback that helps, or else the failure that is left.
    pub async fn try_all(
        &self,
        session: &Session,
        model: &Model,
        mut failure: Failure,
        on_text: Option<&OnText>,
    ) -> Result<Result<Assistant, Failure>> {
        let (mut trial, messages) = (prefix::continued(session), session.state().messages.clone());
        // The earlier refusal was of other reasoning. If this trial is kept, the flag is set again.
        if failure.cause == Cause::Reasoning {
            trial.refused.reasoning = false;
        }
        let mut warnings = Vec::new();
        while let Some(what) = give_up(&mut trial, &failure, model, &messages) {
            warnings.push(format!("{}; this session goes on without {what}", failure.message));
            let body = Request::default().body(model, &trial, &messages);
            let request = super::reuse::Request { session, model, prefix: &trial, messages: &messages };
            match self.models.send(request, body, Audience::User(on_text)).await? {
                Ok(reply) => {
                    session.record([Record::Prefix(trial.into())])?;
                    warnings.dedup();
                    warnings.into_iter().for_each(|warning| self.events.warn(warning));
                    return Ok(Ok(reply));
                }
                Err(next) => failure = next,
            }
        }
        Ok(Err(failure))
    }
}

/// Takes out of `trial` the next thing that the failure may be about, and says what that was.
fn give_up(
    trial: &mut Prefix,
    failure: &Failure,
    model: &Model,
    messages: &[Arc<Message>],
) -> Option<String> {
    let names_effort =
        model.effort_fields(trial.effort).into_iter().flatten().any(|(name, _)| failure.names(name));
    let named = match failure.cause {
        Cause::Images => give_up_images(trial, messages),
        Cause::Reasoning => give_up_reasoning(trial),
        Cause::Effort => give_up_field(trial, failure, model).or_else(|| give_up_effort(trial, model)),
        Cause::Rejected if names_effort => give_up_effort(trial, model),
        Cause::Rejected => None,
        _ => return None,
    };
    named.or_else(|| give_up_field(trial, failure, model)).or_else(|| give_up_native(trial, messages))
}

/// First those that came after the last reply, since the others have been accepted once. Later images are still tried.
fn give_up_images(trial: &mut Prefix, messages: &[Arc<Message>]) -> Option<String> {
    let last_reply = messages.iter().rposition(|message| matches!(**message, Message::Assistant(_)));
    for start in [last_reply.unwrap_or(0), 0] {
        let images = messages[start..]
            .iter()
            .filter_map(|message| message.content())
            .flat_map(|content| &content.images);
        let sent: Vec<_> =
            images.filter(|image| !trial.refused.has_image(image)).map(Image::digest).collect();
        if !sent.is_empty() {
            trial.refused.images.extend(sent);
            return Some("the images that it refused".into());
        }
    }
    None
}

/// The trial is a new prefix, so all that is stored counts as earlier.
fn give_up_reasoning(trial: &mut Prefix) -> Option<String> {
    let has_tried = std::mem::replace(&mut trial.refused.reasoning, true);
    (!has_tried).then(|| "its earlier reasoning".into())
}

fn give_up_effort(trial: &mut Prefix, model: &Model) -> Option<String> {
    let fields = model.effort_fields(trial.effort)?.keys();
    let sent: Vec<_> = fields.filter(|name| !trial.refused.fields.contains(name)).cloned().collect();
    if sent.is_empty() {
        return None;
    }
    trial.refused.fields.extend(sent);
    Some(match trial.effort.is_default() {
        true => "the text of the model's reasoning".into(),
        false => format!("the effort {}; choose another effort, or another model", trial.effort),
    })
}

/// A field that the server names, and that a request can do without.
fn give_up_field(trial: &mut Prefix, failure: &Failure, model: &Model) -> Option<String> {
    let is_sent = |name: &str| trial.refused.fields.iter().all(|refused| refused != name);
    let name = model.optional_fields().iter().find(|name| failure.names(name) && is_sent(name))?;
    trial.refused.fields.push(name.to_string());
    Some(format!("the field {name}"))
}

/// Servers word this refusal in too many ways to list, so it is tried for any that is left.
fn give_up_native(trial: &mut Prefix, messages: &[Arc<Message>]) -> Option<String> {
    let mut contents = messages.iter().filter_map(|message| message.content());
    let has_revealed = !trial.deferred.is_empty() || contents.any(|content| !content.reveals.is_empty());
    if trial.reveal != Reveal::Native || !has_revealed {
        return None;
    }
    trial.reveal = Reveal::Bridge;
    trial.refused.native = true;
    trial.deferred.clear();
    Some("native tool reveal, and uses the bridge".into())
}
