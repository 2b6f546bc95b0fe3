//! Tools, and the capabilities that group them.

mod declaration;
mod effects;
mod pattern;
mod registry;
mod tool;

pub use declaration::{Declaration, declared_by};
pub use effects::Effects;
pub use pattern::{Pattern, Regex, Severity};
pub use registry::{Capabilities, Capability, Lister, Tools};
pub use tool::{Call, Caller, Handler, Preview, Tool, ToolResult};
