//! The tools of the configured servers, and the subset that one request may see.

mod features;
mod prompts;
mod registry;
mod resources;
mod routines;
mod similarity;
mod view;

pub use prompts::GET_PROMPT;
pub use registry::ToolRegistry;
pub use resources::READ_RESOURCE;
pub use similarity::select_search_models;
pub use view::{ToolView, is_tool_permitted};
