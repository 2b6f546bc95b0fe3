//! Fuzzy matching, for pickers and completion.

use nucleo_matcher::pattern::{CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32String};

pub struct Labels {
    labels: Vec<Utf32String>,
    /// Whether labels that match equally well keep their order. If not, the shorter comes first.
    is_ordered: bool,
}

impl Labels {
    pub fn new(labels: Vec<String>, is_ordered: bool) -> Self {
        Self { labels: labels.into_iter().map(Utf32String::from).collect(), is_ordered }
    }

    /// The places of the best matches, the best first, and how many match in all.
    pub fn best(&self, query: &str, limit: usize) -> (Vec<usize>, usize) {
        let pattern = Pattern::parse(query, CaseMatching::Smart, Normalization::Smart);
        let mut matcher = Matcher::new(Config::DEFAULT.match_paths());
        let mut found = Vec::new();
        for (place, label) in self.labels.iter().enumerate() {
            if let Some(score) = pattern.score(label.slice(..), &mut matcher) {
                found.push((std::cmp::Reverse(score), if self.is_ordered { 0 } else { label.len() }, place));
            }
        }
        let total = found.len();
        if total > limit {
            found.select_nth_unstable(limit);
            found.truncate(limit);
        }
        found.sort_unstable();
        (found.into_iter().map(|(.., place)| place).collect(), total)
    }
}
