//! `Literals`, which searches a text for fixed strings.

use pyo3::prelude::*;
use pyo3::types::PyString;
use toolmend_core::literals;

use crate::text::utf8;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Literals>()
}

#[pyclass(frozen, module = "toolmend._native")]
struct Literals(literals::Literals);

#[pymethods]
impl Literals {
    #[new]
    #[pyo3(signature = (literals, /))]
    fn new(literals: Vec<Bound<'_, PyString>>) -> PyResult<Self> {
        let encoded = literals.iter().map(utf8).collect::<PyResult<Vec<_>>>()?;
        Ok(Self(literals::Literals::new(&encoded)))
    }

    #[pyo3(signature = (text, /))]
    fn found_in(&self, text: &Bound<'_, PyString>) -> PyResult<Vec<usize>> {
        Ok(self.0.found_in(&utf8(text)?))
    }
}
