//! Which provider the scripted server plays, and the reasoning that each wants back.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::model::{Request, is_messages};

pub const HOSTED: [&str; 12] = [
    "anthropic",
    "openai",
    "gemini",
    "openrouter",
    "deepseek",
    "groq",
    "xai",
    "mistral",
    "together",
    "azure",
    "bedrock",
    "vertex",
];
pub const THOUGHT: &str = "Let me see.";

impl Request {
    /// The first part of the path names it. It is empty for a server that is no provider in particular.
    pub fn provider(&self) -> &str {
        self.target.split('/').nth(1).filter(|name| HOSTED.contains(name)).unwrap_or_default()
    }

    pub fn model(&self) -> &str {
        let in_path = self.target.strip_suffix(":streamRawPredict").and_then(|path| path.rsplit('/').next());
        in_path.or(self.body["model"].as_str()).unwrap_or_default()
    }

    pub(super) fn is_gemini(&self) -> bool {
        matches!(self.provider(), "gemini" | "vertex") && self.model().contains("gemini")
    }

    /// What signs reasoning for this model. On Messages it holds only under this system prompt and these tools.
    pub(super) fn signature(&self) -> String {
        let mut hasher = DefaultHasher::new();
        (self.provider(), self.model()).hash(&mut hasher);
        if is_messages(&self.target) {
            (self.body["system"].to_string(), self.body["tools"].to_string()).hash(&mut hasher);
        }
        format!("signed-{}", hasher.finish())
    }
}

/// A reply's events, with reasoning as the provider sends it.
pub fn with_reasoning(request: &Request, mut events: Vec<Value>) -> Vec<Value> {
    let (signature, (start, end)) = (request.signature(), THOUGHT.split_at(4));
    let chunk = |delta| json!({ "choices": [{ "delta": delta }] });
    let reasoning = match request.provider() {
        "" => return events,
        _ if is_messages(&request.target) => {
            let delta = |delta| json!({ "type": "content_block_delta", "index": 0, "delta": delta });
            vec![
                events.remove(0),
                json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "thinking", "thinking": "" } }),
                delta(json!({ "type": "thinking_delta", "thinking": THOUGHT })),
                delta(json!({ "type": "signature_delta", "signature": signature })),
            ]
        }
        _ if request.target.ends_with("responses") => {
            let item =
                json!({ "type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": signature });
            vec![
                json!({ "type": "response.reasoning_summary_text.delta", "delta": THOUGHT }),
                json!({ "type": "response.output_item.done", "item": item }),
            ]
        }
        _ if request.is_gemini() => {
            if let Some(call) =
                events.iter_mut().find_map(|event| event.pointer_mut("/choices/0/delta/tool_calls/0"))
            {
                call["extra_content"] = json!({ "google": { "thought_signature": signature } });
            }
            vec![chunk(json!({ "content": format!("<thought>{THOUGHT}</thought>") }))]
        }
        "openrouter" => {
            let detail =
                |field: &str, value: &str| json!([{ "type": "reasoning.text", "index": 0, field: value }]);
            vec![
                chunk(json!({ "reasoning": start, "reasoning_details": detail("text", start) })),
                chunk(json!({ "reasoning": end, "reasoning_details": detail("text", end) })),
                chunk(json!({ "reasoning_details": detail("signature", &signature) })),
            ]
        }
        "mistral" => {
            vec![chunk(
                json!({ "content": [{ "type": "thinking", "thinking": [{ "type": "text", "text": THOUGHT }] }] }),
            )]
        }
        "deepseek" => vec![chunk(json!({ "reasoning_content": THOUGHT }))],
        _ => vec![chunk(json!({ "reasoning": THOUGHT }))],
    };
    [reasoning, events].concat()
}
