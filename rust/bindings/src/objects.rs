//! Builds Python objects as the parser reads them.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString};
use toolmend_core::parse::{Builder, Reason, Result, Scalar};

use crate::keys::{Fingerprint, Keys};
use crate::parse::Position;

type Object<'py> = Bound<'py, PyAny>;

/// What makes a rounded float of its literal, and what says whether two values are the same.
pub type Exact<'py> = (Object<'py>, Object<'py>);

/// A text and its own UTF-8.
pub struct Source<'a, 'py> {
    text: &'a Bound<'py, PyString>,
    bytes: &'a [u8],
    /// Absent if the text is ASCII, whose bytes and characters have the same offsets.
    position: Option<Position>,
}

impl<'a, 'py> Source<'a, 'py> {
    #[inline]
    pub fn new(text: &'a Bound<'py, PyString>, bytes: &'a [u8], characters: usize) -> Self {
        let position = (bytes.len() > characters).then(Position::default);
        Self {
            text,
            bytes,
            position,
        }
    }

    /// A slice of the text, if `part` lies in it. That spares decoding: a tenth of the time for
    /// ASCII, and half of it for Chinese.
    #[inline(always)]
    fn substring(&mut self, part: &[u8]) -> Option<PyResult<Object<'py>>> {
        let start = part
            .as_ptr()
            .addr()
            .wrapping_sub(self.bytes.as_ptr().addr());
        if start >= self.bytes.len() {
            return None;
        }
        let (mut start, mut end) = (start, start + part.len());
        if let Some(position) = &mut self.position {
            // Keys come after their values, and the position would go back over those.
            if part.is_ascii() || position.is_past(start) {
                return None;
            }
            start = position.character_at(self.bytes, start);
            end = position.character_at(self.bytes, end);
        }
        // SAFETY: `text` is a live str, and the function checks both offsets. It returns a new
        // reference, or null with an exception set. PyO3 has no safe wrapper for it.
        Some(unsafe {
            let text = self.text.as_ptr();
            let substring = pyo3::ffi::PyUnicode_Substring(text, start as isize, end as isize);
            Bound::from_owned_ptr_or_err(self.text.py(), substring)
        })
    }
}

pub struct Objects<'a, 'py> {
    py: Python<'py>,
    source: Option<Source<'a, 'py>>,
    keys: Option<Keys>,
    /// Why the last `Reason::Builder` was given.
    pub error: Option<PyErr>,
    exact: Option<&'a Exact<'py>>,
    /// Members inserted, less those that finished objects hold.
    lost_members: usize,
    compares_members: bool,
}

impl<'a, 'py> Objects<'a, 'py> {
    #[inline]
    pub fn new(py: Python<'py>, source: Option<Source<'a, 'py>>) -> Self {
        Self {
            py,
            source,
            keys: Keys::borrow(),
            error: None,
            exact: None,
            lost_members: 0,
            compares_members: false,
        }
    }

    /// Runs `read`. Looking up each key first is slow, so only a text that repeats one pays for it.
    #[inline]
    pub fn read<T>(
        &mut self,
        exact: Option<&'a Exact<'py>>,
        read: impl Fn(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.exact = exact;
        loop {
            let outcome = read(self)?;
            if exact.is_none() || self.lost_members == 0 || self.compares_members {
                return Ok(outcome);
            }
            self.compares_members = true;
        }
    }

    #[cold]
    fn differs(
        &mut self,
        members: &Bound<'py, PyDict>,
        key: &[u8],
        value: &Object<'py>,
    ) -> Result<bool> {
        let key = self.string(key)?;
        let (Some(earlier), Some((_, same))) = (self.checked(members.get_item(key))?, self.exact)
        else {
            return Ok(false);
        };
        let is_same = same.call1((earlier, value)).and_then(|it| it.is_truthy());
        Ok(!self.checked(is_same)?)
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
            .as_mut()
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
        self.lost_members += 1;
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
        if self.exact.is_some() {
            self.lost_members -= members.len();
        }
        members.into_any()
    }

    #[cold]
    fn rounded(&mut self, value: f64, literal: &[u8]) -> Result<Self::Value> {
        let Some((rounded, _)) = self.exact else {
            return self.scalar(Scalar::Float(value));
        };
        let literal = self.string(literal)?;
        self.checked(rounded.call1((literal,)))
    }

    #[inline(always)]
    fn conflicts(
        &mut self,
        members: &Self::Members,
        key: &[u8],
        value: &Self::Value,
    ) -> Result<bool> {
        Ok(self.compares_members && self.differs(members, key, value)?)
    }
}
