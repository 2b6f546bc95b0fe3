//! Ranks texts against a query: BM25 over weighted fields, with English stemming.
//!
//! There is no index to build or to go stale. A query scans the text once for each of its words.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rust_stemmers::{Algorithm, Stemmer};

const K1: f32 = 1.2;
const B: f32 = 0.5;
/// What a word counts for when it only begins like the query's.
const PARTIAL: f32 = 0.3;
const MAX_TERMS: usize = 48;
const STOP_WORDS: &str = "a about an and any are as at be but by can could do does for from get give have help how i if \
    in into is it its just me my need of on or our out please should so some that the their them then there these \
    this those to up us use using want was we what when where which while who why will with would you your";

/// Texts to search. Each document is a list of fields with weights.
#[derive(Clone, Default)]
pub struct Corpus {
    text: String,
    /// Where each field ends in `text`, with its document and its length-adjusted weight.
    fields: Vec<(usize, usize, f32)>,
    documents: usize,
}

impl Corpus {
    pub fn new<'a, const N: usize>(documents: impl Iterator<Item = [&'a str; N]>, weights: [f32; N]) -> Self {
        let documents: Vec<_> = documents.collect();
        let average: [f32; N] = std::array::from_fn(|field| {
            let lengths = documents.iter().map(|fields| fields[field].len()).filter(|&length| length > 0);
            lengths.clone().sum::<usize>() as f32 / lengths.count().max(1) as f32
        });
        let size = documents.iter().flatten().map(|text| text.len() + 1).sum();
        let (text, fields) = (String::with_capacity(size), Vec::with_capacity(documents.len() * N));
        let mut corpus = Self { text, fields, documents: documents.len() };
        for (document, fields) in documents.iter().enumerate() {
            for (field, text) in fields.iter().enumerate().filter(|(_, text)| !text.is_empty()) {
                corpus.text.extend([
                    &if text.is_ascii() { Cow::from(*text) } else { text.to_lowercase().into() },
                    "\n",
                ]);
                let weight = weights[field] / (1.0 - B + B * text.len() as f32 / average[field]);
                corpus.fields.push((corpus.text.len(), document, weight));
            }
        }
        corpus.text.make_ascii_lowercase();
        corpus
    }

    /// The numbers of the `limit` best documents, best first.
    pub fn search(&self, query: &str, limit: usize) -> Vec<usize> {
        let stemmer = Stemmer::create(Algorithm::English);
        let mut scores = vec![0.0; self.documents];
        for term in terms(query, &stemmer) {
            let counts = self.count(&term, &stemmer, PARTIAL);
            let found: f32 = counts.iter().map(|count| count.min(1.0)).sum();
            let rarity = (1.0 + (self.documents as f32 - found + 0.5) / (found + 0.5)).ln();
            for (score, count) in scores.iter_mut().zip(counts) {
                *score += rarity * count / (count + K1);
            }
        }
        let mut best: Vec<_> = (0..self.documents).filter(|&document| scores[document] > 0.0).collect();
        let order = |a: &usize, b: &usize| scores[*b].total_cmp(&scores[*a]).then(a.cmp(b));
        if limit < best.len() {
            best.select_nth_unstable_by(limit, order);
            best.truncate(limit);
        }
        best.sort_unstable_by(order);
        best
    }

    /// How many of the query's words each document has.
    pub fn shared_words(&self, query: &str) -> Vec<usize> {
        let (stemmer, mut shared) = (Stemmer::create(Algorithm::English), vec![0; self.documents]);
        for term in terms(query, &stemmer) {
            for (document, count) in self.count(&term, &stemmer, 0.0).into_iter().enumerate() {
                shared[document] += usize::from(count > 0.0);
            }
        }
        shared
    }

    /// The weighted number of times that `stem` occurs in each document. A word that only begins with it counts
    /// for `partial`.
    fn count(&self, stem: &str, stemmer: &Stemmer, partial: f32) -> Vec<f32> {
        // "studi" and "code" are the stems of "study" and "coding".
        let start = stem.strip_suffix(['i', 'e']).filter(|start| start.len() > 2).unwrap_or(stem);
        let spaceless = stem.starts_with(is_spaceless);
        let (mut counts, mut credits, mut field) = (vec![0.0; self.documents], BTreeMap::new(), 0);
        for at in memchr::memmem::find_iter(self.text.as_bytes(), start) {
            let credit = if spaceless {
                1.0
            } else if self.text[..at].ends_with(is_letter) {
                continue;
            } else {
                let word = self.text[at..].split(|c| !is_letter(c)).next().unwrap_or_default();
                *credits.entry(word).or_insert_with(|| match stemmer.stem(word) == stem {
                    true => 1.0,
                    false if stem.len() > 3 && word.starts_with(stem) => partial,
                    false => 0.0,
                })
            };
            while self.fields[field].0 <= at {
                field += 1;
            }
            let (_, document, weight) = self.fields[field];
            counts[document] += credit * weight;
        }
        counts
    }
}

/// Whether `phrase` stands in `text` as whole words. Both are in lower case.
pub fn mentions(text: &str, phrase: &str) -> bool {
    let whole = |(at, _): (usize, &str)| {
        let joined_before = text[..at].ends_with(is_letter) && phrase.starts_with(is_letter);
        let joined_after = text[at + phrase.len()..].starts_with(is_letter) && phrase.ends_with(is_letter);
        !joined_before && !joined_after
    };
    !phrase.is_empty() && text.match_indices(phrase).any(whole)
}

/// Stems of the query's words, and pairs of neighbouring characters where a script has no spaces.
fn terms(query: &str, stemmer: &Stemmer) -> Vec<String> {
    let query = query.to_lowercase();
    let words = query.split(|c| !is_letter(c)).filter(|word| !word.is_empty());
    let telling = |word: &&str| !STOP_WORDS.split(' ').any(|stop| stop == *word);
    let mut terms: Vec<String> =
        words.filter(telling).take(MAX_TERMS).map(|w| stemmer.stem(w).into()).collect();
    for run in query.split(|c| !is_spaceless(c)).filter(|run| !run.is_empty()) {
        let run: Vec<char> = run.chars().collect();
        terms.extend(run.windows(run.len().min(2)).map(String::from_iter));
    }
    terms.truncate(MAX_TERMS);
    terms.sort();
    terms.dedup();
    terms
}

fn is_letter(c: char) -> bool {
    c.is_ascii_alphanumeric() || !c.is_ascii() && c.is_alphanumeric() && !is_spaceless(c)
}

/// Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, where spaces do not set off each word.
fn is_spaceless(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{3040}'..='\u{30ff}')
        || matches!(c, '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{20000}'..='\u{3ffff}')
}
