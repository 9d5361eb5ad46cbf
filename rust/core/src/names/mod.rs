//! Ranking of tool names.
