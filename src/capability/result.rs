//! What a tool returns.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Refusal};
use crate::model::Image;

/// What a tool returns.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ToolResult {
    /// Whether it did what was asked.
    pub success: bool,
    /// What it produced.
    pub output: String,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Set if the failure is Selkie's refusal and not the tool's own.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Refusal>,
    /// Pictures for the model.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// A change to a file, for the user to see. The model does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

impl ToolResult {
    /// A success.
    pub fn ok(output: impl Into<String>) -> Self {
        Self { success: true, output: output.into(), ..Self::default() }
    }

    /// A failure, with its reason.
    pub fn failed(error: impl ToString) -> Self {
        Self { error: Some(error.to_string()), ..Self::default() }
    }

    /// The output and the error together, as the model reads them.
    pub fn text(&self) -> String {
        match (self.success, self.output.as_str(), self.error.as_deref().unwrap_or("the tool failed")) {
            (true, output, _) => output.into(),
            (false, "", error) => format!("Error: {error}"),
            (false, output, error) => format!("{}\nError: {error}", output.trim_end()),
        }
    }
}

impl From<Error> for ToolResult {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(refusal, reason) => Self { refusal: Some(refusal), ..Self::failed(reason) },
            other => Self::failed(other),
        }
    }
}
