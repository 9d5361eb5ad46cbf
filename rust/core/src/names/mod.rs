//! Ranking of tool names, with difflib's scores.

mod bounds;
mod index;
mod ratio;
mod snake;

pub use bounds::Key;
pub use index::{Hit, Index};
pub use ratio::similarity;
pub use snake::snake_case;
