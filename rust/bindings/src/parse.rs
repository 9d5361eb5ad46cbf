//! `scan`, `sole_object_or` and `Scanner`, whose offsets count characters where the core's count bytes.

use std::borrow::Cow;
use std::sync::{Mutex, PoisonError};

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyDict, PyString};
use toolmend_core::parse::{self, Markers, Options, Outermost, Repair};

use crate::objects::{Exact, Objects, Source};

pyo3::create_exception!(
    toolmend._native,
    Refusal,
    PyException,
    "`args` holds the name of the reason and an offset."
);

type Repairs = Vec<(&'static str, usize)>;
type Spanned<'py> = (Bound<'py, PyAny>, usize, usize);
type Read<'py> = (Bound<'py, PyAny>, usize, Repairs);

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("Refusal", module.py().get_type::<Refusal>())?;
    module.add_function(wrap_pyfunction!(scan, module)?)?;
    module.add_function(wrap_pyfunction!(sole_object_or, module)?)?;
    module.add_class::<Scanner>()
}

/// A place in a text by both counts. It moves by steps, so a walk through the text is linear.
#[derive(Default)]
pub struct Position {
    byte: usize,
    character: usize,
}

fn starts_character(byte: u8) -> bool {
    byte & 0xC0 != 0x80
}

/// Sums of single bytes, which the compiler takes many at a time.
#[inline]
fn count(span: &[u8]) -> usize {
    let in_chunk = |chunk: &[u8]| {
        chunk
            .iter()
            .fold(0, |sum, &byte| sum + u8::from(starts_character(byte)))
    };
    span.chunks(224)
        .map(|chunk| usize::from(in_chunk(chunk)))
        .sum()
}

impl Position {
    #[inline]
    pub fn character_at(&mut self, text: &[u8], byte: usize) -> usize {
        let byte = byte.min(text.len());
        if byte >= self.byte {
            self.character += count(&text[self.byte..byte]);
        } else {
            self.character -= count(&text[byte..self.byte]);
        }
        self.byte = byte;
        self.character
    }

    pub fn is_past(&self, byte: usize) -> bool {
        self.byte > byte
    }

    fn byte_at(&mut self, text: &[u8], character: usize) -> usize {
        while self.character > character {
            self.byte -= 1;
            self.character -= usize::from(starts_character(text[self.byte]));
        }
        // A character has a byte at least, so no leap goes too far. In ASCII, one is enough.
        while self.character < character && self.byte < text.len() {
            self.character_at(text, self.byte.saturating_add(character - self.character));
        }
        while text.get(self.byte).is_some_and(|&b| !starts_character(b)) {
            self.byte += 1;
        }
        self.byte
    }

    fn repairs(&mut self, text: &[u8], repairs: &[Repair]) -> Repairs {
        repairs
            .iter()
            .map(|repair| (repair.name, self.character_at(text, repair.at)))
            .collect()
    }

    #[cold]
    fn error(&mut self, text: &[u8], refusal: parse::Refusal, objects: &mut Objects) -> PyErr {
        let refused =
            || Refusal::new_err((refusal.reason.name(), self.character_at(text, refusal.at)));
        objects.error.take().unwrap_or_else(refused)
    }
}

#[inline(always)]
fn utf8<'a, 'py>(
    text: &'a Bound<'py, PyString>,
) -> PyResult<(Cow<'a, [u8]>, Option<Source<'a, 'py>>)> {
    let characters = text.code_point_len()?;
    check_size(characters)?;
    match text.to_str().map(str::as_bytes) {
        Ok(bytes) => Ok((bytes.into(), Some(Source::new(text, bytes, characters)))),
        Err(_) => Ok((with_surrogates(text)?.into(), None)),
    }
}

#[cold]
fn with_surrogates(text: &Bound<'_, PyString>) -> PyResult<Vec<u8>> {
    let encoded = text.call_method1("encode", ("utf-8", "surrogatepass"))?;
    Ok(encoded.cast::<PyBytes>()?.as_bytes().to_vec())
}

fn check_size(length: usize) -> PyResult<()> {
    parse::check_size(length).map_err(|refusal| Refusal::new_err((refusal.reason.name(), 0)))
}

fn options(cut_off: bool, exact: bool) -> Options {
    Options {
        cut_off,
        list_repairs: true,
        exact,
    }
}

#[pyfunction]
#[pyo3(signature = (text, cut_off, exact = None, /))]
fn scan<'py>(
    text: &Bound<'py, PyString>,
    cut_off: bool,
    exact: Option<Exact<'py>>,
) -> PyResult<(Vec<Spanned<'py>>, Repairs)> {
    let (py, (text, source)) = (text.py(), utf8(text)?);
    let (mut objects, mut position) = (Objects::new(py, source), Position::default());
    let options = options(cut_off, exact.is_some());
    let (found, repairs) = objects
        .read(exact.as_ref(), |objects| {
            parse::scan(&text, options, objects)
        })
        .map_err(|refusal| position.error(&text, refusal, &mut objects))?;
    let mut offset = |byte| position.character_at(&text, byte);
    let found = found
        .into_iter()
        .map(|(value, span)| (value, offset(span.start), offset(span.end)));
    Ok((found.collect(), position.repairs(&text, &repairs)))
}

/// The object in `text` if it holds no other value, else `otherwise(text, lenient=lenient)`.
#[pyfunction]
#[pyo3(signature = (otherwise, /, text, *, lenient = false))]
fn sole_object_or<'py>(
    otherwise: &Bound<'py, PyAny>,
    text: &Bound<'py, PyString>,
    lenient: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let value = utf8(text).ok().and_then(|(bytes, source)| {
        parse::sole_value(&bytes, &mut Objects::new(text.py(), source))
    });
    match value {
        Some(object) if object.is_exact_instance_of::<PyDict>() => Ok(object),
        _ => otherwise.call(
            (text,),
            Some(&[("lenient", lenient)].into_py_dict(text.py())?),
        ),
    }
}

#[pyclass(frozen, module = "toolmend._native")]
struct Scanner {
    text: Vec<u8>,
    options: Options,
    exact: Option<(Py<PyAny>, Py<PyAny>)>,
    position: Mutex<Position>,
}

#[pymethods]
impl Scanner {
    #[new]
    #[pyo3(signature = (text, cut_off, exact = None))]
    fn new(
        text: &Bound<'_, PyString>,
        cut_off: bool,
        exact: Option<(Py<PyAny>, Py<PyAny>)>,
    ) -> PyResult<Self> {
        let text = utf8(text)?.0.into_owned();
        check_size(text.len())?;
        Ok(Self {
            text,
            options: options(cut_off, exact.is_some()),
            exact,
            position: Mutex::default(),
        })
    }

    #[staticmethod]
    #[pyo3(signature = (tags, pairs, lone, ends, /))]
    fn set_markers(
        tags: Vec<String>,
        pairs: Vec<(String, String)>,
        lone: Vec<String>,
        ends: Vec<String>,
    ) {
        parse::set_markers(Markers {
            tags,
            pairs,
            lone,
            ends,
        });
    }

    fn value<'py>(&self, py: Python<'py>, start: usize) -> PyResult<Read<'py>> {
        self.read(py, start, Outermost::Value)
    }

    fn call_arguments<'py>(&self, py: Python<'py>, start: usize) -> PyResult<Read<'py>> {
        self.read(py, start, Outermost::CallArguments)
    }
}

impl Scanner {
    fn read<'py>(&self, py: Python<'py>, start: usize, kind: Outermost) -> PyResult<Read<'py>> {
        // Never held while objects are made, which can run other Python code.
        let position = || self.position.lock().unwrap_or_else(PoisonError::into_inner);
        let bind = |function: &Py<PyAny>| function.bind(py).clone();
        let exact = self.exact.as_ref().map(|(a, b)| (bind(a), bind(b)));
        let (text, mut objects) = (&self.text, Objects::new(py, None));
        let start = position().byte_at(text, start);
        let (value, end, repairs) = objects
            .read(exact.as_ref(), |objects| {
                parse::read_at(text, start, kind, self.options, objects)
            })
            .map_err(|refusal| position().error(text, refusal, &mut objects))?;
        let repairs = position().repairs(text, &repairs);
        Ok((value, position().character_at(text, end), repairs))
    }
}
