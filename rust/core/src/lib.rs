//! The two hot paths of toolmend: finding a tool by name and reading its arguments.

pub mod names;
pub mod parse;
