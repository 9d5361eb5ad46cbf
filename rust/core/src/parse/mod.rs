//! The argument grammar: JSON, Python literals, JSON5 and the repairs that have one reading.
//!
//! Text is UTF-8 that may hold lone surrogates, and offsets count bytes. The twin in
//! `python/toolmend/_fallback/parse` gives the same results, with patterns for the lookahead.

mod containers;
mod cursor;
mod document;
mod doubtful;
mod escapes;
mod exactness;
mod floats;
mod lookahead;
mod markers;
mod paths;
mod scalars;
mod string_end;
mod strings;
#[cfg(test)]
mod tests;
mod text;

use std::ops::Range;

pub use containers::Outermost;
pub use markers::{Markers, set_markers};
pub use scalars::Scalar;

pub const MAX_BYTES: usize = 16 * 1024 * 1024;
pub const MAX_DEPTH: usize = 256;
pub const MAX_DIGITS: usize = 4300;

/// Makes the caller's own values, so that nothing is built twice.
pub trait Builder {
    type Value;
    /// An object that is still being filled.
    type Members;

    fn scalar(&mut self, scalar: Scalar) -> Result<Self::Value>;
    fn array(&mut self, items: impl ExactSizeIterator<Item = Self::Value>) -> Result<Self::Value>;
    fn members(&mut self) -> Self::Members;
    fn insert(&mut self, members: &mut Self::Members, key: &[u8], value: Self::Value)
    -> Result<()>;
    fn object(&mut self, members: Self::Members) -> Self::Value;

    /// A float that is not the number which `literal` spells. Only under `Options::exact`.
    fn rounded(&mut self, value: f64, _literal: &[u8]) -> Result<Self::Value> {
        self.scalar(Scalar::Float(value))
    }

    /// Whether inserting this member would replace a different value, where that is of interest.
    fn conflicts(&mut self, _: &Self::Members, _key: &[u8], _: &Self::Value) -> Result<bool> {
        Ok(false)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// The provider said that the text was cut off, so nothing missing at its end is supplied.
    pub cut_off: bool,
    pub list_repairs: bool,
    /// Also lists, among the repairs, where valid JSON may not mean what was written.
    pub exact: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Repair {
    pub name: &'static str,
    pub at: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    CutOff,
    CutOffString,
    AmbiguousQuote,
    AmbiguousBackslash,
    AmbiguousNumber,
    NotAValue,
    ExpectedKey,
    ExpectedColon,
    ExpectedComma,
    Positional,
    RepeatedArgument,
    Unbalanced,
    Fragment,
    SeveralValues,
    TooLong,
    TooDeep,
    TooManyDigits,
    /// The builder failed, and knows why.
    Builder,
}

impl Reason {
    pub fn at(self, at: usize) -> Refusal {
        Refusal { reason: self, at }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::CutOff => "cut_off",
            Self::CutOffString => "cut_off_string",
            Self::AmbiguousQuote => "ambiguous_quote",
            Self::AmbiguousBackslash => "ambiguous_backslash",
            Self::AmbiguousNumber => "ambiguous_number",
            Self::NotAValue => "not_a_value",
            Self::ExpectedKey => "expected_key",
            Self::ExpectedColon => "expected_colon",
            Self::ExpectedComma => "expected_comma",
            Self::Positional => "positional",
            Self::RepeatedArgument => "repeated_argument",
            Self::Unbalanced => "unbalanced",
            Self::Fragment => "fragment",
            Self::SeveralValues => "several_values",
            Self::TooLong => "too_long",
            Self::TooDeep => "too_deep",
            Self::TooManyDigits => "too_many_digits",
            Self::Builder => "builder",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Refusal {
    pub reason: Reason,
    pub at: usize,
}

pub type Result<T> = std::result::Result<T, Refusal>;

/// Values with their spans. There is nearly always one, which then needs no allocation.
pub type Found<V> = smallvec::SmallVec<[(V, Range<usize>); 1]>;

pub fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_BYTES {
        Err(Reason::TooLong.at(0))
    } else {
        Ok(())
    }
}

/// Every object or array that stands alone in `text`, and the repairs in the order of their offsets.
#[inline]
pub fn scan<B: Builder>(
    text: &[u8],
    options: Options,
    builder: &mut B,
) -> Result<(Found<B::Value>, Vec<Repair>)> {
    check_size(text.len())?;
    let mut document = document::Document::new(text, options, builder);
    document.scan()?;
    Ok((document.found, in_order(document.cursor.repairs)))
}

/// The value that `scan` would find, if there is exactly one and nothing says that it lacks values.
#[inline]
pub fn sole_value<B: Builder>(text: &[u8], builder: &mut B) -> Option<B::Value> {
    check_size(text.len()).ok()?;
    let mut document = document::Document::new(text, Options::default(), builder);
    let value = match document.read_leading_object().ok()? {
        Some(object) => object,
        None => {
            document.scan().ok()?;
            document.found.pop()?.0
        }
    };
    (document.found.is_empty() && !document.cursor.lacks_values).then_some(value)
}

/// The value that opens at `start`, its end and its repairs.
pub fn read_at<B: Builder>(
    text: &[u8],
    start: usize,
    kind: Outermost,
    options: Options,
    builder: &mut B,
) -> Result<(B::Value, usize, Vec<Repair>)> {
    let mut cursor = cursor::Cursor::new(text, options);
    cursor.at = start.min(text.len());
    let value = cursor.read_outermost(builder, kind)?;
    Ok((value, cursor.at, in_order(cursor.repairs)))
}

#[inline]
fn in_order(mut repairs: Vec<Repair>) -> Vec<Repair> {
    repairs.sort_by_key(|repair| repair.at);
    repairs
}
