//! What the providers refuse, by their documentation, their SDKs and their users' reports.

use base64::prelude::*;
use serde_json::Value;

use super::model::{Request, is_messages};
use super::provider::THOUGHT;

type Verdict = Result<(), String>;

macro_rules! require {
    ($holds:expr, $($reason:tt)+) => {
        if !$holds {
            return Err(format!($($reason)+));
        }
    };
}

pub fn check(request: &Request) -> Verdict {
    match request.target.split('?').next().unwrap() {
        target if is_messages(target) => messages(request),
        target if target.ends_with("/responses") => responses(request),
        target if target.ends_with("/chat/completions") => chat(request),
        _ => Ok(()),
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn keys(value: &Value) -> impl Iterator<Item = &str> {
    value.as_object().into_iter().flat_map(|fields| fields.keys()).map(String::as_str)
}

/// Every object in `value`, however deep.
fn objects(value: &Value) -> Vec<&Value> {
    match value {
        Value::Object(fields) => [value].into_iter().chain(fields.values().flat_map(objects)).collect(),
        Value::Array(items) => items.iter().flat_map(objects).collect(),
        _ => Vec::new(),
    }
}

fn is_name(value: &Value) -> bool {
    (1..=64).contains(&text(value).len())
        && text(value).chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

fn only_fields(value: &Value, known: &str) -> Verdict {
    for field in keys(value) {
        require!(known.split(' ').any(|name| name == field), "{field}: extra inputs are not permitted");
    }
    Ok(())
}

fn tools<'a>(request: &Request, tools: impl Iterator<Item = &'a Value>, schema_field: &str) -> Verdict {
    let mut names = Vec::new();
    for tool in tools {
        let (name, schema) = (&tool["name"], &tool[schema_field]);
        require!(is_name(name) && !names.contains(&name), "the tool name {name} is invalid or taken");
        names.push(name);
        require!(schema["type"] == "object", "{name}: the schema must be of type object");
        for keyword in ["oneOf", "anyOf", "allOf", "enum", "not"] {
            require!(
                schema[keyword].is_null(),
                "{name}: the schema does not support {keyword} at the top level"
            );
        }
        for part in objects(schema) {
            require!(
                part["type"] != "array" || !part["items"].is_null(),
                "{name}: array schema missing items"
            );
            if matches!(request.provider(), "openai" | "azure") {
                require!(!text(&part["pattern"]).contains("(?"), "{name}: regex lookaround is not supported");
            } else if request.is_gemini() {
                for keyword in
                    ["$ref", "$defs", "$schema", "const", "additionalProperties", "exclusiveMinimum"]
                {
                    require!(part[keyword].is_null(), "unknown name {keyword:?} in {name}");
                }
                require!(
                    list(&part["enum"]).iter().all(Value::is_string),
                    "{name}: enum is only for strings"
                );
            }
        }
    }
    Ok(())
}

/// Follows the calls of a history: each gets one result before anything else is said, and no id comes twice.
#[derive(Default)]
struct Calls<'a> {
    open: Vec<&'a Value>,
    seen: std::collections::HashSet<&'a str>,
}

impl<'a> Calls<'a> {
    fn open(&mut self, id: &'a Value, name: &Value) -> Verdict {
        require!(is_name(name), "the call's name {name} does not match the pattern");
        require!(self.seen.insert(text(id)), "the id {id} is used twice");
        self.open.push(id);
        Ok(())
    }

    fn close(&mut self, id: &Value) -> Verdict {
        let at =
            self.open.iter().position(|open| *open == id).ok_or(format!("the result {id} has no call"))?;
        self.open.remove(at);
        Ok(())
    }

    fn none_open(&self) -> Verdict {
        require!(self.open.is_empty(), "calls without results: {:?}", self.open);
        Ok(())
    }
}

fn messages(request: &Request) -> Verdict {
    let (body, declared) = (&request.body, list(&request.body["tools"]));
    tools(request, declared.iter(), "input_schema")?;
    let usual = "stream max_tokens tools system messages thinking output_config temperature";
    match request.provider() {
        "bedrock" => only_fields(body, &format!("{usual} model"))?,
        "vertex" => only_fields(body, &format!("{usual} anthropic_version"))?,
        _ => only_fields(body, &format!("{usual} model cache_control"))?,
    }
    let is_deferred = |tool: &Value| tool["defer_loading"] == true;
    require!(
        declared.is_empty() || !declared.iter().all(is_deferred),
        "at least one tool must not be deferred"
    );
    let parts = objects(body);
    require!(
        parts.iter().filter(|part| part["cache_control"].is_object()).count() <= 4,
        "too many cache marks"
    );
    thinking(request)?;

    let history = request.items();
    require!(history[0]["role"] == "user" && request.last()["role"] == "user", "the user must begin and end");
    let mut calls = Calls::default();
    for message in history {
        require!(!list(&message["content"]).is_empty(), "a message is empty");
        if message["role"] == "assistant" {
            calls.none_open()?;
        }
        for block in list(&message["content"]) {
            match text(&block["type"]) {
                "tool_use" => {
                    require!(is_name(&block["id"]), "the id {} does not match the pattern", block["id"]);
                    calls.open(&block["id"], &block["name"])?;
                }
                "tool_result" => calls.close(&block["tool_use_id"])?,
                "thinking" if !request.provider().is_empty() => {
                    require!(
                        block["signature"] == request.signature(),
                        "invalid `signature` in `thinking` block"
                    );
                }
                _ if message["role"] == "user" => calls.none_open()?,
                _ => {}
            }
        }
    }
    calls.none_open()?;
    let blocks = history.iter().flat_map(|message| list(&message["content"]));
    for block in blocks.flat_map(|block| [block].into_iter().chain(list(&block["content"]))) {
        content_block(block, declared)?;
    }
    Ok(())
}

fn content_block(block: &Value, declared: &[Value]) -> Verdict {
    match text(&block["type"]) {
        "text" => require!(!text(&block["text"]).trim().is_empty(), "text blocks must not be empty"),
        "tool_reference" => {
            require!(
                declared.iter().any(|tool| tool["name"] == block["tool_name"]),
                "{block} is not declared"
            );
        }
        "tool_result" => {
            let references =
                list(&block["content"]).iter().filter(|inner| inner["type"] == "tool_reference").count();
            require!(
                references == 0 || references == list(&block["content"]).len(),
                "text beside a tool reference"
            );
        }
        "image" => {
            let data = text(&block["source"]["data"]);
            require!(data.len() <= 5 << 20, "image exceeds 5 MB maximum");
            if let Ok(image) = image::load_from_memory(&BASE64_STANDARD.decode(data).unwrap()) {
                require!(image.width().max(image.height()) <= 2000, "image dimensions exceed 2000 pixels");
            }
        }
        _ => {}
    }
    Ok(())
}

fn thinking(request: &Request) -> Verdict {
    let (body, model) = (&request.body, request.model());
    let takes_budget = !model.contains("claude") || model.contains("-4-5");
    let max_tokens = body["max_tokens"].as_u64().ok_or("max_tokens: field required")?;
    require!(
        max_tokens <= if takes_budget { 64_000 } else { 128_000 },
        "max_tokens is above the model's limit"
    );
    match text(&body["thinking"]["type"]) {
        "enabled" => {
            let budget = body["thinking"]["budget_tokens"].as_u64().unwrap_or_default();
            require!(takes_budget, "thinking.type.enabled is not supported for this model");
            require!(
                (1024..max_tokens).contains(&budget),
                "the thinking budget must be from 1024 to max_tokens"
            );
        }
        "adaptive" => require!(!takes_budget, "adaptive thinking is not supported on this model"),
        "disabled" => require!(!model.contains("sonnet-5-"), "thinking cannot be turned off on this model"),
        _ => {}
    }
    require!(
        !takes_budget || body["output_config"].is_null(),
        "this model does not support the effort parameter"
    );
    Ok(())
}

fn effort(request: &Request, level: &Value) -> Verdict {
    let taken = match (request.provider(), request.model()) {
        ("", _) => return Ok(()),
        (_, "gpt-4.1") => "",
        (_, "gpt-5.2-pro") => "medium high xhigh",
        ("groq", _) => "low medium high",
        ("xai", _) => "low medium high xhigh",
        ("mistral", _) => "none high",
        ("deepseek" | "together", _) => "low high max",
        _ => "none low medium high xhigh",
    };
    require!(
        level.is_null() || taken.split(' ').any(|name| level == name),
        "the effort {level} is not supported"
    );
    Ok(())
}

fn responses(request: &Request) -> Verdict {
    let (body, items) = (&request.body, request.items());
    let added = items.iter().flat_map(|item| list(&item["tools"]));
    tools(request, list(&body["tools"]).iter().chain(added), "parameters")?;
    effort(request, &body["reasoning"]["effort"])?;
    if request.model() == "gpt-4.1" {
        require!(body["include"].is_null() && body["reasoning"].is_null(), "this model does not reason");
    }
    let mut calls = Calls::default();
    for (at, item) in items.iter().enumerate() {
        match text(&item["type"]) {
            "function_call" => {
                require!(is_name(&item["call_id"]), "the id {} is invalid", item["call_id"]);
                calls.open(&item["call_id"], &item["name"])?;
            }
            "function_call_output" => calls.close(&item["call_id"])?,
            "reasoning" => {
                let is_own =
                    request.provider().is_empty() || item["encrypted_content"] == request.signature();
                require!(is_own, "the encrypted content could not be verified");
                let next = items.get(at + 1).map(|next| text(&next["type"]));
                let is_followed = matches!(next, Some("reasoning" | "message" | "function_call"));
                require!(is_followed, "a reasoning item was provided without its required following item");
            }
            _ if item["role"] == "user" => calls.none_open()?,
            _ => {}
        }
    }
    calls.none_open()
}

fn chat(request: &Request) -> Verdict {
    let (body, provider) = (&request.body, request.provider());
    tools(request, list(&body["tools"]).iter().map(|tool| &tool["function"]), "parameters")?;
    effort(request, &body["reasoning_effort"])?;
    if provider == "mistral" {
        only_fields(body, "model stream max_tokens tools messages reasoning_effort")?;
    } else if provider == "deepseek" {
        require!(request.model() != "deepseek-chat", "Model Not Exist");
    } else if provider == "openai" {
        require!(body["max_tokens"].is_null(), "use max_completion_tokens instead of max_tokens");
        require!(
            request.model() != "gpt-5.6" || body["tools"].is_null(),
            "function tools need /v1/responses"
        );
    } else if request.is_gemini() {
        require!(
            body["reasoning_effort"].is_null() || body["extra_body"].is_null(),
            "give only one thinking setting"
        );
    }
    let (mut calls, mut last_role) = (Calls::default(), "");
    for message in request.items() {
        let role = text(&message["role"]);
        match role {
            "tool" => calls.close(&message["tool_call_id"])?,
            _ => calls.none_open()?,
        }
        require!(role != "tool" || message["content"].is_string(), "a tool message holds only text");
        require!(
            provider != "mistral" || (last_role, role) != ("tool", "user"),
            "unexpected role user after tool"
        );
        if role == "assistant" {
            assistant(request, message)?;
        }
        for call in list(&message["tool_calls"]) {
            calls.open(&call["id"], &call["function"]["name"])?;
        }
        last_role = role;
    }
    calls.none_open()
}

fn assistant(request: &Request, message: &Value) -> Verdict {
    let (provider, calls) = (request.provider(), list(&message["tool_calls"]));
    require!(!calls.is_empty() || !text(&message["content"]).is_empty(), "an assistant message is empty");
    for call in calls {
        let (id, arguments) = (text(&call["id"]), text(&call["function"]["arguments"]));
        require!(
            serde_json::from_str(arguments).is_ok_and(|args: Value| args.is_object()),
            "broken arguments"
        );
        require!(provider != "openai" || id.len() <= 40, "the id {id} is too long");
        let is_short = id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric());
        require!(provider != "mistral" || is_short, "the id {id} must be nine letters or digits");
    }
    match provider {
        "deepseek" if request.body["thinking"]["type"] != "disabled" => {
            require!(
                !text(&message["reasoning_content"]).is_empty(),
                "reasoning_content must be passed back"
            );
        }
        "openrouter" => {
            for detail in list(&message["reasoning_details"]) {
                require!(
                    detail["text"] == THOUGHT && detail["signature"] == request.signature(),
                    "invalid `signature`"
                );
            }
        }
        _ if request.is_gemini() && !calls.is_empty() => {
            let signature = text(&calls[0]["extra_content"]["google"]["thought_signature"]);
            let is_valid =
                signature == request.signature() || signature == "skip_thought_signature_validator";
            require!(is_valid, "function call is missing a thought_signature");
        }
        "groq" | "mistral" | "openai" => {
            only_fields(message, "role content tool_calls")?;
            calls.iter().try_for_each(|call| only_fields(call, "id type function"))?;
        }
        _ => {}
    }
    Ok(())
}
