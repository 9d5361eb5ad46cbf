//! Python strings as UTF-8 that may hold lone surrogates, and back.

use std::borrow::Cow;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

#[inline]
pub fn utf8<'a>(text: &'a Bound<'_, PyString>) -> PyResult<Cow<'a, [u8]>> {
    if let Ok(text) = text.to_str() {
        return Ok(text.as_bytes().into());
    }
    let encoded = text.call_method1("encode", ("utf-8", "surrogatepass"))?;
    Ok(encoded.cast::<PyBytes>()?.as_bytes().to_vec().into())
}

#[inline]
pub fn string_of<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    PyString::from_bytes(py, bytes)
        .map(Bound::into_any)
        .or_else(|_| PyBytes::new(py, bytes).call_method1("decode", ("utf-8", "surrogatepass")))
}
