//! Builds Python objects as the parser reads them.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString};
use toolmend_core::parse::{Builder, Reason, Result, Scalar};

/// Below this length of text, keys repeat too seldom to repay a cache.
const CACHE_FROM: usize = 400;
const CACHED_KEYS: usize = 128;

type Object<'py> = Bound<'py, PyAny>;

pub struct Objects<'py> {
    py: Python<'py>,
    /// Recent keys, by a hash of their bytes. Rows of a table then share keys already hashed.
    keys: Vec<Option<(Fingerprint, Object<'py>)>>,
    /// Why the last `Reason::Builder` was given.
    pub error: Option<PyErr>,
}

/// All the bytes of a short key, with its length.
type Fingerprint = (u64, u64, usize);

#[inline]
fn fingerprint(key: &[u8]) -> Option<Fingerprint> {
    let (head, tail) = match (key.first_chunk(), key.last_chunk()) {
        _ if key.len() > 16 => return None,
        (Some(head), Some(tail)) => (u64::from_le_bytes(*head), u64::from_le_bytes(*tail)),
        _ => (
            key.iter()
                .fold(0, |word, &byte| word << 8 | u64::from(byte)),
            0,
        ),
    };
    Some((head, tail, key.len()))
}

impl<'py> Objects<'py> {
    #[inline]
    pub fn new(py: Python<'py>, text_length: usize) -> Self {
        let slots = if text_length < CACHE_FROM {
            0
        } else {
            CACHED_KEYS
        };
        Self {
            py,
            keys: vec![None; slots],
            error: None,
        }
    }

    #[inline]
    fn checked<T>(&mut self, outcome: PyResult<T>) -> Result<T> {
        outcome.map_err(|error| {
            self.error = Some(error);
            Reason::Builder.at(0)
        })
    }

    #[inline]
    fn string(&mut self, bytes: &[u8]) -> Result<Object<'py>> {
        match PyString::from_bytes(self.py, bytes) {
            Ok(string) => Ok(string.into_any()),
            Err(_) => self.string_with_surrogates(bytes),
        }
    }

    #[cold]
    fn string_with_surrogates(&mut self, bytes: &[u8]) -> Result<Object<'py>> {
        self.checked(
            PyBytes::new(self.py, bytes).call_method1("decode", ("utf-8", "surrogatepass")),
        )
    }

    #[cold]
    fn integer_literal(&mut self, literal: &[u8]) -> Result<Object<'py>> {
        self.checked(
            self.py
                .get_type::<PyInt>()
                .call1((PyBytes::new(self.py, literal), 0)),
        )
    }
}

impl<'py> Builder for Objects<'py> {
    type Value = Object<'py>;

    #[inline(always)]
    fn scalar(&mut self, scalar: Scalar) -> Result<Self::Value> {
        match scalar {
            Scalar::Null => Ok(self.py.None().into_bound(self.py)),
            Scalar::Boolean(value) => Ok(PyBool::new(self.py, value).to_owned().into_any()),
            Scalar::Integer(value) => Ok(PyInt::new(self.py, value).into_any()),
            Scalar::IntegerLiteral(literal) => self.integer_literal(literal),
            Scalar::Float(value) => Ok(PyFloat::new(self.py, value).into_any()),
            Scalar::String(bytes) => self.string(bytes),
        }
    }

    #[inline]
    fn key(&mut self, key: &[u8]) -> Result<Self::Value> {
        let Some(print) = (!self.keys.is_empty()).then(|| fingerprint(key)).flatten() else {
            return self.string(key);
        };
        let mixed = (print.0 ^ print.1.rotate_left(29)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let slot = (mixed >> 32) as usize % CACHED_KEYS;
        match &self.keys[slot] {
            Some((cached, string)) if *cached == print => Ok(string.clone()),
            _ => {
                let string = self.string(key)?;
                self.keys[slot] = Some((print, string.clone()));
                Ok(string)
            }
        }
    }

    #[inline]
    fn array(&mut self) -> Result<Self::Value> {
        Ok(PyList::empty(self.py).into_any())
    }

    #[inline]
    fn push(&mut self, array: &mut Self::Value, item: Self::Value) -> Result<()> {
        let list = array.cast_exact::<PyList>().map_err(PyErr::from);
        self.checked(list.and_then(|list| list.append(item)))
    }

    #[inline]
    fn object(&mut self) -> Result<Self::Value> {
        Ok(PyDict::new(self.py).into_any())
    }

    #[inline]
    fn insert(
        &mut self,
        object: &mut Self::Value,
        key: Self::Value,
        value: Self::Value,
    ) -> Result<()> {
        let dict = object.cast_exact::<PyDict>().map_err(PyErr::from);
        self.checked(dict.and_then(|dict| dict.set_item(key, value)))
    }
}
