//! What the model is to be told before its next request.

use super::record::Activation;

#[derive(Clone, Default)]
pub struct Untold {
    /// Activations that are in force, but whose text is not in the history yet.
    pub activations: Vec<Activation>,
    pub notes: Vec<String>,
}

impl Untold {
    pub fn is_empty(&self) -> bool {
        self.activations.is_empty() && self.notes.is_empty()
    }

    pub fn activation_mut(&mut self, skill: &str) -> Option<&mut Activation> {
        self.activations.iter_mut().find(|activation| activation.skill == skill)
    }

    pub fn take_activation(&mut self, skill: &str) -> Option<Activation> {
        let at = self.activations.iter().position(|activation| activation.skill == skill)?;
        Some(self.activations.remove(at))
    }
}
