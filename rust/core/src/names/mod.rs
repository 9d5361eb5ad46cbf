//! Ranking of tool names, with difflib's scores.

mod bounds;
mod index;
mod ratio;
mod snake;
#[cfg(test)]
mod tests;
mod vocabulary;

pub use bounds::Key;
pub use index::{Hit, Index};
pub use ratio::similarity;
pub use snake::snake_case;
pub use vocabulary::Vocabulary;
