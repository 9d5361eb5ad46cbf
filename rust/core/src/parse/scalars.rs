//! Numbers, keywords and text without quotes.

use super::cursor::Cursor;
use super::exactness::{EXACT_INTEGERS, is_rounded};
use super::floats::{MAX_FAST_DIGITS, quotient};
use super::lookahead::{Member, Within, is_word_byte};
use super::text::Text;
use super::{MAX_DIGITS, Reason, Result};

const I64_DIGITS: usize = 18;
const NEAR_KEYWORDS: [&str; 9] = [
    "true",
    "false",
    "null",
    "none",
    "nil",
    "undefined",
    "nan",
    "inf",
    "infinity",
];

/// A value that holds no other.
#[derive(Clone, Copy)]
pub enum Scalar<'a> {
    Null,
    Boolean(bool),
    Integer(i64),
    /// As Python writes it: a sign, a base prefix and underscores may occur.
    IntegerLiteral(&'a [u8]),
    Float(f64),
    /// UTF-8 that may hold lone surrogates.
    String(&'a [u8]),
}

struct Number {
    /// After the sign.
    digits: usize,
    /// Before any fraction or exponent.
    whole_end: usize,
    end: usize,
    based: bool,
    is_json: bool,
}

impl Text<'_> {
    /// The end of the digits at `at`, and `value` with them appended, wrapping on overflow.
    #[inline(always)]
    fn append_digits(self, mut at: usize, mut value: i64) -> (usize, i64) {
        while let digit @ b'0'..=b'9' = self.byte(at) {
            value = value.wrapping_mul(10).wrapping_add(i64::from(digit - b'0'));
            at += 1;
        }
        (at, value)
    }

    /// `append_digits` for a fraction, which is often long: eight digits at a time.
    #[inline(always)]
    fn append_fraction(self, mut at: usize, mut value: i64) -> (usize, i64) {
        const EACH: u64 = 0x0101_0101_0101_0101;
        while let Some(&chunk) = self.rest(at).first_chunk() {
            let digits = u64::from_le_bytes(chunk) ^ (EACH * 0x30);
            if (digits | digits.wrapping_add(EACH * 6)) & (EACH * 0xF0) != 0 {
                break;
            }
            let twos = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF;
            let fours = (twos.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
            let eight = fours.wrapping_mul(10_000 << 32 | 1) >> 32;
            value = value.wrapping_mul(100_000_000).wrapping_add(eight as i64);
            at += 8;
        }
        self.append_digits(at, value)
    }

    fn digits_end(self, at: usize) -> usize {
        self.run_end(at, |byte| byte.is_ascii_digit())
    }

    #[inline]
    fn number(self, start: usize) -> Option<Number> {
        let digits = start + usize::from(matches!(self.byte(start), b'+' | b'-'));
        let radix = match self.rest(digits) {
            [b'0', b'x' | b'X', ..] => 16,
            [b'0', b'o' | b'O', ..] => 8,
            [b'0', b'b' | b'B', ..] => 2,
            _ => 10,
        };
        if radix != 10 {
            let end = self.run_end(digits + 2, |byte| char::from(byte).is_digit(radix));
            if end > digits + 2 {
                return Some(Number {
                    digits,
                    whole_end: end,
                    end,
                    based: true,
                    is_json: false,
                });
            }
        }
        let mut end = self.digits_end(digits);
        let mut is_json = end > digits && self.byte(start) != b'+';
        while self.byte(end) == b'_' && end > digits && self.digits_end(end + 1) == end + 4 {
            (end, is_json) = (end + 4, false);
        }
        let whole_end = end;
        if self.byte(end) == b'.' {
            end = self.digits_end(end + 1);
            is_json &= end > whole_end + 1;
        }
        if whole_end == digits && end <= digits + 1 {
            return None;
        }
        if matches!(self.byte(end), b'e' | b'E') {
            let exponent = end + 1 + usize::from(matches!(self.byte(end + 1), b'+' | b'-'));
            end = Some(self.digits_end(exponent))
                .filter(|&end| end > exponent)
                .unwrap_or(end);
        }
        Some(Number {
            digits,
            whole_end,
            end,
            based: false,
            is_json,
        })
    }

    fn ends_value(self, end: usize) -> bool {
        let at = self.after_blanks(end);
        b",}])".contains(&self.mark(at))
            || self.slice(end, at).contains(&b'\n')
            || self.is_terminator(at)
            || self.is_comment(at)
    }

    /// Whether a number or keyword is the whole value, rather than the start of text.
    #[inline]
    fn stands_alone(self, end: usize, within: Within) -> bool {
        if matches!(self.byte(end), b',' | b'}' | b']') || self.ends_value(end) {
            return true;
        }
        match self.after_blanks(end) {
            at if at == end => false,
            at if within.is_sequence() => self.starts_literal(at),
            at => self.member_at(at) == Member::Yes,
        }
    }

    #[inline]
    fn comma_inside_number(self, end: usize) -> bool {
        matches!(self.rest(end), [b',', b'0'..=b'9', ..]) && self.member_at(end + 1) == Member::No
    }

    fn grouped_number_end(self, start: usize) -> Option<usize> {
        let digits = start + usize::from(self.byte(start) == b'-');
        let mut end = self.digits_end(digits);
        if !(1..=3).contains(&(end - digits)) || self.byte(digits) == b'0' {
            return None;
        }
        let mut groups = 0;
        while self.byte(end) == b',' && self.digits_end(end + 1) >= end + 4 {
            (end, groups) = (end + 4, groups + 1);
        }
        match self.rest(end) {
            [b'.', b'0'..=b'9', ..] if groups > 0 => Some(self.digits_end(end + 1)),
            _ => (groups > 1).then_some(end),
        }
    }

    fn bare_word_end(self, mut at: usize) -> usize {
        loop {
            at = self.run_end(at, |byte| {
                is_word_byte(byte) || b"./:@%!?#&~=+-".contains(&byte)
            });
            if !self.is_foreign(at) {
                return at;
            }
            at += self.width(at);
        }
    }
}

impl<'a> Cursor<'a> {
    /// A shortcut for numbers as JSON writes them, with no exponent or a negative one.
    #[inline(always)]
    pub fn read_plain_number(&mut self, within: Within) -> Option<Scalar<'a>> {
        let (text, start, exact) = (self.text, self.at, self.options.exact);
        let negative = text.byte(start) == b'-';
        let first = start + usize::from(negative);
        let (point, value) = text.append_digits(first, 0);
        let whole = point - first;
        if whole != 1 && (text.byte(first) == b'0' || !(2..=I64_DIGITS).contains(&whole)) {
            return None;
        }
        let ends_at = |end| {
            let grouped = || matches!(text.rest(end), [b',', b'0'..=b'9', ..]);
            is_plain_end(text.byte(end)) && (within.is_sequence() || !grouped())
        };
        if text.byte(point) != b'.' {
            if !ends_at(point) || (value.unsigned_abs() > EXACT_INTEGERS && exact) {
                return None;
            }
            self.at = point;
            return Some(Scalar::Integer(if negative { -value } else { value }));
        }
        let (mut end, digits) = text.append_fraction(point + 1, value);
        let mut decimals = Some(end - point - 1).filter(|&decimals| decimals > 0)?;
        let fits = whole + decimals <= MAX_FAST_DIGITS
            || (value == 0 && end - text.run_end(point + 1, |b| b == b'0') <= MAX_FAST_DIGITS);
        if let [b'e', b'-', tens @ b'0'..=b'9', ones @ b'0'..=b'9', ..] = text.rest(end) {
            decimals += usize::from((tens - b'0') * 10 + (ones - b'0'));
            end += 4;
        }
        if !ends_at(end) {
            return None;
        }
        let value = match quotient(digits as u64, decimals, exact).filter(|_| fits) {
            Some(value) => f64::from_bits(value.to_bits() | u64::from(negative) << 63),
            None => parse_plain_float(text.slice(start, end), exact)?,
        };
        self.at = end;
        Some(Scalar::Float(value))
    }

    /// A shortcut for the keywords of JSON and Python.
    #[inline(always)]
    pub fn read_plain_keyword(&mut self) -> Option<Scalar<'a>> {
        let (keyword, after) = match self.text.rest(self.at) {
            [b't' | b'T', b'r', b'u', b'e', after @ ..] => (Scalar::Boolean(true), after),
            [b'f' | b'F', b'a', b'l', b's', b'e', after @ ..] => (Scalar::Boolean(false), after),
            [b'n', b'u', b'l', b'l', after @ ..] | [b'N', b'o', b'n', b'e', after @ ..] => {
                (Scalar::Null, after)
            }
            _ => return None,
        };
        after.first().filter(|&&byte| is_plain_end(byte))?;
        if self.text.byte(self.at).is_ascii_uppercase() {
            self.repair("non_json_keyword", self.at);
        }
        self.at = self.text.len() - after.len();
        Some(keyword)
    }

    pub fn read_scalar(&mut self, within: Within) -> Result<Scalar<'a>> {
        let (text, start) = (self.text, self.at);
        if let Some(number) = text.number(start)
            && text.stands_alone(number.end, within)
        {
            return self.read_number(&number, within);
        }
        if let Some((keyword, end, is_json)) = text.keyword(start)
            && text.stands_alone(end, within)
        {
            self.at = end;
            if !is_json {
                self.repair("non_json_keyword", start);
            }
            if self.options.exact && matches!(keyword, Scalar::Float(_)) {
                self.repair("inexact_number", start);
            }
            return Ok(keyword);
        }
        self.read_bare_text(within)
    }

    #[inline]
    fn require_complete(&self, start: usize, within: Within) -> Result<()> {
        let cut = self.at == self.text.len() && within != Within::Pairs;
        if cut {
            Err(Reason::CutOff.at(start))
        } else {
            Ok(())
        }
    }

    #[inline]
    fn read_number(&mut self, number: &Number, within: Within) -> Result<Scalar<'a>> {
        let (text, start) = (self.text, self.at);
        self.at = number.end;
        self.require_complete(start, within)?;
        if !within.is_sequence() && text.comma_inside_number(number.end) {
            return self.read_grouped_number(start, within);
        }
        let literal = text.slice(start, number.end);
        let whole = text.slice(number.digits, number.whole_end);
        if matches!(whole, [b'0', _, ..]) && !number.based {
            if whole.len() == 3 && matches!(text.slice(0, start), [.., b'0'..=b'9', b',']) {
                return Err(Reason::AmbiguousNumber.at(start));
            }
            self.repair("leading_zeros", start);
            return Ok(Scalar::String(literal));
        }
        if !number.is_json {
            self.repair("non_json_number", start);
        }
        if number.end > number.whole_end {
            return parse_float(literal)
                .map(Scalar::Float)
                .ok_or(Reason::NotAValue.at(start));
        }
        if number.is_json && whole.len() <= I64_DIGITS {
            let (_, value) = text.append_digits(number.digits, 0);
            return Ok(Scalar::Integer(if number.digits > start {
                -value
            } else {
                value
            }));
        }
        if whole.len() > MAX_DIGITS {
            return Err(Reason::TooManyDigits.at(start));
        }
        Ok(Scalar::IntegerLiteral(literal))
    }

    /// `1,204,000.75` stays text until binding. `1,204` and `12,5` may have a decimal comma.
    #[cold]
    fn read_grouped_number(&mut self, start: usize, within: Within) -> Result<Scalar<'a>> {
        let end = self
            .text
            .grouped_number_end(start)
            .filter(|&end| self.text.ends_value(end));
        self.at = end.ok_or(Reason::AmbiguousNumber.at(start))?;
        self.require_complete(start, within)?;
        self.repair("grouped_digits", start);
        Ok(Scalar::String(self.text.slice(start, self.at)))
    }

    #[inline(never)]
    fn read_bare_text(&mut self, within: Within) -> Result<Scalar<'a>> {
        let (text, start) = (self.text, self.at);
        let mut end = text.bare_word_end(start);
        while within != Within::Pairs && end > start {
            let word = text.run_end(end, |byte| byte == b' ');
            let word_end = text.bare_word_end(word);
            if word_end == word || text.is_comment(word) {
                break;
            }
            end = word_end;
        }
        let (value, rest) = (Text(text.slice(start, end)), text.after_blanks(end));
        self.at = end;
        if within != Within::Pairs && text.ends_at(rest) {
            return Err(Reason::CutOff.at(start));
        }
        if text.byte(end) == b'"' && value.byte(0).is_ascii_alphabetic() {
            self.guess("missing_quote", start)?;
            self.at += 1;
        } else if self.in_call && !value.byte(0).is_ascii_digit() {
            return Err(Reason::NotAValue.at(start));
        }
        let separated = within == Within::Pairs && rest > end;
        if !(separated || text.ends_value(self.at)) || !is_text(value) {
            return Err(self.refusal(Reason::NotAValue, start));
        }
        self.repair("unquoted_value", start);
        self.has_bare_text = true;
        Ok(Scalar::String(value.0))
    }
}

#[inline(always)]
fn is_plain_end(byte: u8) -> bool {
    matches!(byte, b',' | b'}' | b']' | b'\n')
}

#[cold]
fn parse_plain_float(literal: &[u8], exact: bool) -> Option<f64> {
    parse_float(literal).filter(|&value| !(exact && is_rounded(literal, value)))
}

fn parse_float(literal: &[u8]) -> Option<f64> {
    let literal = str::from_utf8(literal).ok()?;
    literal
        .parse()
        .or_else(|_| literal.replace('_', "").parse())
        .ok()
}

/// Whether unquoted words can only be text: no expression, placeholder or foreign keyword.
fn is_text(value: Text) -> bool {
    let one_word = !value.contains(" ");
    if one_word && value.contains("://") {
        return true;
    }
    let unsigned = value.rest(value.run_end(0, |byte| byte == b'-'));
    if is_expression(value)
        || NEAR_KEYWORDS
            .iter()
            .any(|k| unsigned.eq_ignore_ascii_case(k.as_bytes()))
    {
        return false;
    }
    if value
        .0
        .iter()
        .any(|&byte| byte.is_ascii_alphabetic() || byte >= 0x80)
    {
        return true;
    }
    // Dates, times, versions and percentages; `10-5` and `1/2` could be sums.
    let repeats = |separator: &u8| value.0.iter().filter(|&byte| byte == separator).count() >= 2;
    let patterned = b"-./_".iter().any(repeats) || value.0.ends_with(b"%");
    value.byte(0).is_ascii_digit() && (value.contains(":") || (one_word && patterned))
}

fn is_expression(value: Text) -> bool {
    (0..value.len()).any(|at| match value.byte(at) {
        b'=' | b'+' | b'&' => true,
        b':' => !(value.before(at).is_ascii_digit() && value.byte(at + 1).is_ascii_digit()),
        b' ' => {
            let operator_end = value.run_end(at + 1, |byte| b"/%?-".contains(&byte));
            let operator = operator_end > at + 1 && value.byte(operator_end) == b' ';
            operator || value.has(at, " or ") || value.has(at, " if ")
        }
        _ => value.has(at, "...") || value.has(at, "…"),
    })
}
