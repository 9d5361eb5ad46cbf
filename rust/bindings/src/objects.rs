//! Builds Python objects as the parser reads them.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString};
use toolmend_core::parse::{Builder, Reason, Result, Scalar};

use crate::keys::{Fingerprint, Keys};

type Object<'py> = Bound<'py, PyAny>;

/// An ASCII text and its own bytes, whose offsets are therefore the same.
pub struct Ascii<'a, 'py> {
    pub text: &'a Bound<'py, PyString>,
    pub bytes: &'a [u8],
}

impl<'py> Ascii<'_, 'py> {
    /// A slice of the text, if `part` lies in it. That spares a tenth of the time: no decoding.
    #[inline(always)]
    fn substring(&self, part: &[u8]) -> Option<PyResult<Object<'py>>> {
        let start = part
            .as_ptr()
            .addr()
            .wrapping_sub(self.bytes.as_ptr().addr());
        (start < self.bytes.len()).then(|| {
            let (start, end) = (start as isize, (start + part.len()) as isize);
            // SAFETY: `text` is a live str, and the function checks both offsets. It returns a new
            // reference, or null with an exception set. PyO3 has no safe wrapper for it.
            unsafe {
                let substring = pyo3::ffi::PyUnicode_Substring(self.text.as_ptr(), start, end);
                Bound::from_owned_ptr_or_err(self.text.py(), substring)
            }
        })
    }
}

pub struct Objects<'a, 'py> {
    py: Python<'py>,
    source: Option<Ascii<'a, 'py>>,
    keys: Option<Keys>,
    /// Why the last `Reason::Builder` was given.
    pub error: Option<PyErr>,
}

impl<'a, 'py> Objects<'a, 'py> {
    #[inline]
    pub fn new(py: Python<'py>, source: Option<Ascii<'a, 'py>>) -> Self {
        Self {
            py,
            source,
            keys: Keys::borrow(),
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

    #[inline(always)]
    fn string(&mut self, bytes: &[u8]) -> Result<Object<'py>> {
        if let Some(substring) = self
            .source
            .as_ref()
            .and_then(|source| source.substring(bytes))
        {
            return self.checked(substring);
        }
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

    #[inline(never)]
    fn insert_new_key(
        &mut self,
        members: &Bound<'py, PyDict>,
        key: &[u8],
        value: Object<'py>,
    ) -> Result<()> {
        let string = self.string(key)?;
        self.checked(members.set_item(&string, value))?;
        if let (Some(keys), Some(print)) = (&mut self.keys, Fingerprint::of(key)) {
            *keys.slot(print) = Some((print, string.unbind()));
        }
        Ok(())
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

impl<'py> Builder for Objects<'_, 'py> {
    type Value = Object<'py>;
    type Members = Bound<'py, PyDict>;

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
    fn array(&mut self, items: impl ExactSizeIterator<Item = Self::Value>) -> Result<Self::Value> {
        self.checked(PyList::new(self.py, items).map(Bound::into_any))
    }

    #[inline]
    fn members(&mut self) -> Self::Members {
        PyDict::new(self.py)
    }

    #[inline(always)]
    fn insert(
        &mut self,
        members: &mut Self::Members,
        key: &[u8],
        value: Self::Value,
    ) -> Result<()> {
        if let (Some(keys), Some(print)) = (&mut self.keys, Fingerprint::of(key))
            && let Some((cached, string)) = keys.slot(print)
            && *cached == print
        {
            let outcome = members.set_item(&*string, value);
            return self.checked(outcome);
        }
        self.insert_new_key(members, key, value)
    }

    #[inline]
    fn object(&mut self, members: Self::Members) -> Self::Value {
        members.into_any()
    }
}
