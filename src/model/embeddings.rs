//! Asks a provider's `/embeddings` endpoint, in OpenAI's form, for vectors.

use reqwest::{RequestBuilder, Url};
use serde::Deserialize;
use serde_json::json;

use super::client::{IDLE_TIMEOUT, read_whole, transport};
use super::quota::Quota;
use super::server_error::ServerError;
use super::{Api, Cause, Failure, Progress, Route, Usage};
use crate::error::{Context, Result, fail};

#[derive(Deserialize)]
struct Response {
    data: Vec<Embedding>,
    #[serde(default)]
    usage: serde_json::Value,
}

#[derive(Deserialize)]
struct Embedding {
    /// Some servers leave out an index of 0.
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Route<'_> {
    /// One vector for each text, in their order, and what they cost if that is known.
    pub async fn embed(
        &self,
        texts: &[String],
        report: impl AsyncFn(Progress),
    ) -> Result<(Vec<Vec<f32>>, Option<f64>)> {
        let model = self.model;
        if model.provider.api == Api::Anthropic {
            fail!("{}: the Messages API has no embeddings; name a model of another provider", model.id);
        }
        let mut url = Url::parse(model.provider.base_url.trim()).context(&model.id)?;
        url.set_path(&format!("{}/embeddings", url.path().trim_end_matches('/')));
        let body = json!({ "model": model.name, "input": texts }).to_string();
        let Response { mut data, usage } = self.persist(&url, body.into(), attempt_once, &report).await?;
        if data.len() != texts.len() {
            fail!("{}: gave {} vectors for {} texts", model.id, data.len(), texts.len());
        }
        data.sort_by_key(|entry| entry.index);
        let usage =
            Usage { input_tokens: usage["prompt_tokens"].as_u64().unwrap_or_default(), ..Usage::default() };
        Ok((data.into_iter().map(|entry| entry.embedding).collect(), model.cost(&usage)))
    }
}

async fn attempt_once(request: RequestBuilder, quota: &mut Option<Quota>) -> Result<Response, Failure> {
    let mut response = request.timeout(IDLE_TIMEOUT).send().await.map_err(transport)?;
    *quota = Quota::read(response.headers());
    let body = read_whole(&mut response).await?;
    if !response.status().is_success() {
        return Err(ServerError::from_response(response.status().as_u16(), response.headers(), &body).into());
    }
    serde_json::from_slice(&body).map_err(|error| {
        Failure::new(Cause::Other, format!("its answer is not a list of embeddings: {error}"))
    })
}
