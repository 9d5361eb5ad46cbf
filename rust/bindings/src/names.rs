//! `similarity`, `snake_case`, `Ranker` and `Vocabulary`.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyString, PyTuple, PyType};
use toolmend_core::names::{self, Hit, Index, Key};

/// Up to this many bytes, comparing two texts takes less time than releasing the GIL.
const BRIEF: usize = 256;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(similarity, module)?)?;
    module.add_function(wrap_pyfunction!(snake_case, module)?)?;
    module.add_class::<Ranker>()?;
    module.add_class::<Vocabulary>()
}

#[pyfunction]
fn similarity(a: &Bound<'_, PyString>, b: &Bound<'_, PyString>) -> PyResult<f64> {
    if let (Some(a), Some(b)) = (ascii(a), ascii(b))
        && a.len() + b.len() <= BRIEF
    {
        return Ok(names::similarity(a.as_bytes(), b.as_bytes()));
    }
    let (py, a, b) = (a.py(), code_points(a)?, code_points(b)?);
    Ok(py.detach(|| names::similarity(&a, &b)))
}

#[pyfunction]
fn snake_case(text: &str) -> String {
    names::snake_case(text)
}

fn ascii<'s>(text: &'s Bound<'_, PyString>) -> Option<&'s str> {
    text.to_str().ok().filter(|text| text.is_ascii())
}

/// Not `char`s, which can't hold the lone surrogates that a Python string can.
fn code_points(text: &Bound<'_, PyString>) -> PyResult<Vec<u32>> {
    let encoded = text.call_method1("encode", ("utf-32-le", "surrogatepass"))?;
    let (units, _) = encoded.cast::<PyBytes>()?.as_bytes().as_chunks();
    Ok(units.iter().copied().map(u32::from_le_bytes).collect())
}

/// The key of an ASCII name is its snake case, if that fits. Others need Python's `key` function.
fn key_of(name: &Bound<'_, PyAny>, key: &Py<PyAny>) -> PyResult<Key> {
    let ascii_name = name.cast::<PyString>().ok().and_then(ascii);
    if let Some(key) = ascii_name.and_then(Key::of_name) {
        return Ok(key);
    }
    let key = key.bind(name.py()).call1((name,))?;
    Key::new(key.extract()?).ok_or_else(|| PyValueError::new_err("a key is too long"))
}

#[pyclass(frozen, module = "toolmend._native")]
struct Ranker {
    index: Index,
    names: Vec<Py<PyAny>>,
    key: Py<PyAny>,
    match_type: Py<PyType>,
    /// `tuple.__new__`, which makes a named tuple without running its Python constructor.
    new_tuple: Py<PyAny>,
}

#[pymethods]
impl Ranker {
    #[new]
    fn new(
        py: Python<'_>,
        names: Vec<Py<PyAny>>,
        key: Py<PyAny>,
        match_type: Py<PyType>,
    ) -> PyResult<Self> {
        let keys = names.iter().map(|name| key_of(name.bind(py), &key));
        let index = Index::new(keys.collect::<PyResult<_>>()?);
        let new_tuple = py.get_type::<PyTuple>().getattr("__new__")?.unbind();
        Ok(Self {
            index,
            names,
            key,
            match_type,
            new_tuple,
        })
    }

    #[pyo3(signature = (asked, limit, cutoff, among = None))]
    fn rank<'py>(
        &self,
        asked: &Bound<'py, PyAny>,
        limit: usize,
        cutoff: f64,
        among: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyList>> {
        let key = key_of(asked, &self.key)?;
        let mut outcome = Ok(());
        let hits = match among {
            None => self.index.rank(&key, limit, cutoff),
            Some(among) => self.index.rank_among(&key, limit, cutoff, |index| {
                among.contains(&self.names[index]).unwrap_or_else(|error| {
                    outcome = Err(error);
                    false
                })
            }),
        };
        outcome.and_then(|()| self.matches(asked.py(), &hits))
    }

    fn rank_many<'py>(
        &self,
        py: Python<'py>,
        asked: Vec<Bound<'py, PyAny>>,
        limit: usize,
        cutoff: f64,
    ) -> PyResult<Vec<Bound<'py, PyList>>> {
        let mut keys = Vec::with_capacity(asked.len());
        for name in &asked {
            keys.push(key_of(name, &self.key)?);
        }
        let ranked = py.detach(|| self.index.rank_many(&keys, limit, cutoff));
        ranked.iter().map(|hits| self.matches(py, hits)).collect()
    }
}

impl Ranker {
    fn matches<'py>(&self, py: Python<'py>, hits: &[Hit]) -> PyResult<Bound<'py, PyList>> {
        PyList::new(py, hits.iter().map(|&hit| Match { ranker: self, hit }))
    }
}

/// A hit on its way into a list, which can then be made at its final size.
struct Match<'r> {
    ranker: &'r Ranker,
    hit: Hit,
}

impl<'py> IntoPyObject<'py> for Match<'_> {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let (ranker, Hit { index, score }) = (self.ranker, self.hit);
        let fields = (&ranker.names[index], score, index);
        ranker
            .new_tuple
            .bind(py)
            .call1((&ranker.match_type, fields))
    }
}

#[pyclass(frozen, module = "toolmend._native")]
struct Vocabulary(names::Vocabulary);

#[pymethods]
impl Vocabulary {
    #[new]
    fn new(words: Vec<String>) -> Self {
        Self(names::Vocabulary::new(words))
    }

    fn near(&self, written: &str) -> Vec<&str> {
        self.0.near(written)
    }
}
