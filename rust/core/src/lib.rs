//! The hot paths of toolmend: finding a tool, and reading its arguments whole or as they arrive.

pub mod names;
pub mod parse;
pub mod search;
pub mod stream;
