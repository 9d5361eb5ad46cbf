//! `toolmend._native`: converts between Python objects and `toolmend_core`.

use pyo3::prelude::*;

mod keys;
mod names;
mod objects;
mod parse;
mod screen;
mod search;
mod stream;
mod text;

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    names::register(module)?;
    parse::register(module)?;
    screen::register(module)?;
    search::register(module)?;
    stream::register(module)
}
