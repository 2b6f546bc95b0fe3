//! Tools that can run, their calls and results, and the capabilities that group them.

mod registry;
mod result;
mod tool;

pub use registry::{Capabilities, Capability, Lister, Listing, Tools};
pub use result::ToolResult;
pub use tool::{Call, CallOrigin, Caller, Handler, Preview, Reader, Tool};
