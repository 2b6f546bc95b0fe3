-- The phrases in servers' errors, and what each means. All providers share them, because routers and gateways pass on
-- the errors of the providers behind them. A provider adds its own in `quirks.errors`.

---A reply's abnormal ending counts as the phrase `finish_reason REASON`.
local PHRASES = {
  bad_call = {
    "tool_use_failed", -- Groq
    "output_parse_failed", -- Groq
    "error parsing tool call", -- Ollama
    "failed to parse tool call", -- llama.cpp
    "failed to parse input at pos", -- llama.cpp
    "malformed_function_call", -- Gemini
    "unexpected_tool_call", -- Gemini
  },
  credit = {
    "credit balance is too low", -- Anthropic
    "api usage limits", -- Anthropic
    "spend_limit_reached", -- Anthropic
    "extra usage is required", -- Anthropic
    "insufficient_quota", -- OpenAI
    "billing_not_active", -- OpenAI
    "insufficient balance", -- DeepSeek
    "used all available credits", -- xAI
    "budget_exceeded", -- LiteLLM
    "per day", -- Groq
    "per-day", -- OpenRouter
    "perday", -- Gemini
  },
  key = {
    "valid api key", -- Gemini
    "api_key_invalid", -- Gemini
    "api key expired", -- Gemini
    "incorrect api key", -- xAI
  },
  overflow = {
    "prompt is too long", -- Anthropic
    "context limit", -- Anthropic
    "request_too_large", -- Anthropic
    "context_length_exceeded", -- OpenAI
    "context window", -- OpenAI
    "exceed the configured limit", -- OpenAI
    "request too large for", -- OpenAI and Groq, when one request is over the limit for a minute
    "context length", -- LM Studio, Mistral, OpenRouter, Together, vLLM
    "context size", -- llama.cpp
    "exceed_context_size", -- llama.cpp
    "prompt too long", -- Ollama
    "input is too long", -- Bedrock
    "exceed model maximum", -- Bedrock
    "exceeds the maximum number of tokens", -- Gemini
    "maximum prompt length", -- xAI
    "reduce the length of", -- Groq
    "`max_new_tokens` must be", -- Together
    "max_model_len", -- vLLM
    "max_tokens must be at least 1", -- vLLM
  },
  busy = {
    "overloaded", -- Anthropic, Gemini
    "high demand", -- Gemini
    "rate_limit",
    "in_flight_budget_exhausted", -- OpenRouter
    "loading model", -- llama.cpp
  },
  filter = {
    "content_filter", -- OpenAI, Azure, Gemini
    "finish_reason refusal", -- Anthropic
    "finish_reason safety", -- Gemini
    "finish_reason recitation", -- Gemini
    "finish_reason prohibited_content", -- Gemini
    "finish_reason blocklist", -- Gemini
    "finish_reason guardrail_intervened", -- Bedrock
  },
  model = {
    "model_not_found", -- OpenAI, Groq
    "not a valid model id", -- OpenRouter
    "model not exist", -- DeepSeek
    "supported api model names", -- DeepSeek
    "invalid model", -- Mistral, LiteLLM
    "model identifier is invalid", -- Bedrock
    "inference profile", -- Bedrock
    "publisher model", -- Vertex
    "deploymentnotfound", -- Azure
    "does not support tools", -- Ollama
  },
  images = { "image", "multimodal", " vision", "content must be a string" },
  reasoning = {
    "`signature`", -- Anthropic
    "thought signature", -- Gemini
    "encrypted content", -- OpenAI
    "encrypted_content", -- OpenAI, xAI
  },
  effort = { "effort", "thinking", "reasoning summar", "reasoning.summary", "reasoning is mandatory" },
  passing = {
    "server_error",
    "api_error",
    "timeout",
    "finish_reason abort", -- vLLM
    "finish_reason error", -- OpenRouter, Mistral
    "finish_reason network_error",
    "finish_reason insufficient_system_resource", -- DeepSeek
  },
}

---@type table<string, selkie.ErrorMeaning>
local meanings = {}
for meaning, phrases in pairs(PHRASES) do
  for _, phrase in ipairs(phrases) do
    meanings[phrase] = meaning
  end
end
return meanings
