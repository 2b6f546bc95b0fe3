//! Search by meaning: mixes a ranking by words with one by embeddings, where the user has named a model for those.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::future::try_join_all;

use super::host::Host;
use crate::error::{Error, Result};
use crate::model::Model;
use crate::skill::Skill;
use crate::store;
use crate::text::digest;

/// Small embedding models take no more than 512 tokens.
const MAX_TEXT_BYTES: usize = 800;
/// How many of the best matches by words get a share in the mix.
pub const BY_WORDS: usize = 30;
/// The best match by words gains this much, in standard deviations of the similarities.
const WORDS_WEIGHT: f32 = 1.5;
/// A match by words at this rank gains half of that.
const HALF_RANK: f32 = 3.0;

/// For each model, the vectors of length 1 by the digests of their texts. The store keeps them between runs.
#[derive(Default)]
pub struct Vectors(RefCell<HashMap<String, HashMap<String, Vec<f32>>>>);

impl Host {
    pub async fn embedding_model(&self, name: Option<String>) -> Result<Rc<Model>> {
        let name = name.or_else(|| self.providers.embedding_model.borrow().clone());
        let name = name.ok_or_else(|| {
            Error::new("no embedding model is named: give `embedding_model` to `selkie.setup`")
        })?;
        self.providers.resolve(Some(name)).await
    }

    /// The best skills, best first. A skill's exact name always finds it.
    pub async fn search_skills(&self, query: &str, limit: usize) -> Vec<Rc<Skill>> {
        let library = self.agent.registry.library();
        if self.providers.embedding_model.borrow().is_none() {
            return library.search(query, limit).into_iter().cloned().collect();
        }
        let by_words = library.search(query, limit.max(BY_WORDS));
        let by_words = by_words.iter().filter_map(|skill| library.skills.get_index_of(&skill.name)).collect();
        let texts: Vec<_> =
            library.skills.values().map(|skill| format!("{}: {}", skill.name, skill.description)).collect();
        let named = library.skills.get_index_of(query.trim());
        let mixed = self.mix(query, &texts, by_words).await.into_iter().filter(|found| Some(*found) != named);
        named.into_iter().chain(mixed).take(limit).map(|found| library.skills[found].clone()).collect()
    }

    /// The indexes of `texts`, best first. Without an embedding model, or if that fails, they are `by_words`.
    pub async fn mix(&self, query: &str, texts: &[String], by_words: Vec<usize>) -> Vec<usize> {
        if self.providers.embedding_model.borrow().is_none() || texts.is_empty() || query.trim().is_empty() {
            return by_words;
        }
        let mut scores = match self.similarities(query, texts).await {
            Ok(scores) => scores,
            Err(error) => {
                self.system.events.warn_once(format!("search goes by words alone: {error}"));
                return by_words;
            }
        };
        let mean = scores.iter().sum::<f32>() / scores.len() as f32;
        let deviation =
            (scores.iter().map(|score| (score - mean).powi(2)).sum::<f32>() / scores.len() as f32).sqrt();
        for (rank, index) in by_words.into_iter().enumerate() {
            scores[index] +=
                deviation.max(f32::EPSILON) * WORDS_WEIGHT * HALF_RANK / (HALF_RANK + rank as f32);
        }
        let mut order: Vec<_> = (0..texts.len()).collect();
        order.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));
        order
    }

    async fn similarities(&self, query: &str, texts: &[String]) -> Result<Vec<f32>> {
        let model = self.embedding_model(None).await?;
        let query = unit(self.agent.models.embed(&model, &[shortened(query).into()]).await?.remove(0));
        // A server may put another model under the same name, and its vectors are then most likely of another length.
        let space = format!("vectors 1 {} {}", model.id, query.len());
        let keys: Vec<_> = texts.iter().map(|text| digest(shortened(text).as_bytes())).collect();
        self.load_vectors(&space).await?;
        self.add_vectors(&space, &model, keys.iter().zip(texts)).await?;
        let known = &self.vectors.0.borrow()[&space];
        Ok(keys.iter().map(|key| known[key].iter().zip(&query).map(|(a, b)| a * b).sum()).collect())
    }

    async fn load_vectors(&self, space: &str) -> Result<()> {
        if self.vectors.0.borrow().contains_key(space) {
            return Ok(());
        }
        let decode = |(key, text): (String, String)| {
            let bytes = BASE64_STANDARD.decode(text).ok()?;
            Some((key, bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()))
        };
        let stored = self.system.store.list(store::key(space, "")).await?;
        self.vectors
            .0
            .borrow_mut()
            .entry(space.into())
            .or_default()
            .extend(stored.into_iter().filter_map(decode));
        Ok(())
    }

    async fn add_vectors(
        &self,
        space: &str,
        model: &Model,
        texts: impl Iterator<Item = (&String, &String)>,
    ) -> Result<()> {
        let mut seen = HashSet::new();
        let missing =
            texts.filter(|(key, _)| !self.vectors.0.borrow()[space].contains_key(*key) && seen.insert(*key));
        let (keys, texts): (Vec<_>, Vec<_>) =
            missing.map(|(key, text)| (key.clone(), shortened(text).to_owned())).unzip();
        let vectors: Vec<_> = self.agent.models.embed(model, &texts).await?.into_iter().map(unit).collect();
        let keep = async |(key, vector): (&String, &Vec<f32>)| {
            let bytes: Vec<_> = vector.iter().flat_map(|number| number.to_le_bytes()).collect();
            self.system.store.set(store::key(space, key), &BASE64_STANDARD.encode(bytes)).await
        };
        try_join_all(keys.iter().zip(&vectors).map(keep)).await?;
        self.vectors.0.borrow_mut().entry(space.into()).or_default().extend(keys.into_iter().zip(vectors));
        Ok(())
    }
}

/// Servers refuse an empty text.
fn shortened(text: &str) -> &str {
    if text.is_empty() { " " } else { &text[..text.floor_char_boundary(MAX_TEXT_BYTES)] }
}

fn unit(mut vector: Vec<f32>) -> Vec<f32> {
    let length = vector.iter().map(|number| number * number).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
    vector.iter_mut().for_each(|number| *number /= length);
    vector
}
