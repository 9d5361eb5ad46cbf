//! Where text that can be read may not mean what was written: in numbers, and in comments that
//! stand for values.

use super::cursor::Cursor;
use super::scalars::Scalar;
use super::text::Text;

/// Every integer up to this is a float too.
pub const EXACT_INTEGERS: u64 = 1 << 53;

/// Whether `value` is no longer the number that `literal` spells, once it is written out again.
pub fn is_rounded(literal: &[u8], value: f64) -> bool {
    if !literal.iter().any(u8::is_ascii_digit) {
        return false;
    }
    let mut buffer = ryu::Buffer::new();
    !value.is_finite() || !digits(literal).eq(digits(buffer.format_finite(value).as_bytes()))
}

/// The significant digits.
fn digits(literal: &[u8]) -> impl Iterator<Item = &u8> {
    let text = Text(literal);
    let exponent = text.run_end(0, |byte| !matches!(byte, b'e' | b'E'));
    let start = text.run_end(0, |byte| !matches!(byte, b'1'..=b'9'));
    let end = text.run_start(exponent, |byte| !matches!(byte, b'1'..=b'9'));
    text.slice(start, end).iter().filter(|b| b.is_ascii_digit())
}

/// Whether a float could not hold this integer for sure.
pub fn is_large(scalar: Scalar) -> bool {
    match scalar {
        Scalar::Integer(value) => value.unsigned_abs() > EXACT_INTEGERS,
        Scalar::IntegerLiteral(literal) => literal.len() > 14,
        _ => false,
    }
}

/// How the commas of an array are spaced.
#[derive(Default)]
pub struct Commas {
    spaced: bool,
    between_digits: Option<usize>,
}

impl Commas {
    #[inline(always)]
    pub fn add(&mut self, text: Text, comma: usize, item: usize) {
        if item > comma + 1 {
            self.spaced = true;
        } else if self.between_digits.is_none() && text.is_between_digits(comma) {
            self.between_digits = Some(comma);
        }
    }

    /// The first that stands between digits, if others have blanks after them.
    pub fn doubtful(&self) -> Option<usize> {
        self.between_digits.filter(|_| self.spaced)
    }
}

impl Cursor<'_> {
    /// In an array that has blanks after other commas, `1,500` and `12,5` may be one number each.
    #[cold]
    pub fn note_comma_in_number(&mut self, comma: usize) {
        let text = self.text;
        let start = text.run_start(comma, |byte| byte.is_ascii_digit() || byte == b'.');
        let end = text.run_end(comma, |byte| byte.is_ascii_digit() || b".,".contains(&byte));
        let run = text.slice(comma + 1, end - usize::from(text.before(end) == b','));
        let mut groups = run.split(|&byte| byte == b',');
        let last = Text(groups.next_back().unwrap_or_default());
        let last_digits = last.run_end(0, |byte| byte.is_ascii_digit());
        let is_decimal = last.len() == run.len() && last_digits == last.len();
        let is_grouped = comma - start <= 3
            && last_digits == 3
            && groups.all(|group| matches!(group.len(), 2 | 3));
        if is_decimal || is_grouped {
            self.repair("comma_in_number", start);
        }
    }

    /// Judges the comments from `start` to the cursor, which stand where an item or member could.
    #[cold]
    pub fn note_placeholder(&mut self, start: usize, place: Place) {
        let text = self.text;
        let first = text.after_blanks(start);
        let comments = Text(text.slice(first, self.at));
        let remarks_on_item = !text.has(first, "/*") && !text.slice(start, first).contains(&b'\n');
        let opening = comments.run_end(0, |byte| b"/*# ".contains(&byte));
        if place == Place::Alone
            || (place == Place::LastItem && !remarks_on_item)
            || comments.has_any(opening, &["...", "…"])
        {
            self.lacks_values = true;
            self.repair("comment_for_values", first);
        }
    }
}

/// Where a comment stands in an array or object.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Alone,
    /// Between an array's last comma and its end.
    LastItem,
    Elsewhere,
}
