//! Questions about what stands at an offset. None of them moves the cursor or repairs anything.

use super::scalars::Scalar;
use super::text::Text;

/// What encloses a value.
#[derive(Clone, Copy, PartialEq)]
pub enum Within {
    Nothing,
    Object,
    Call,
    /// Members with no opening brace.
    Pairs,
    Array,
    Tuple,
}

impl Within {
    pub fn is_sequence(self) -> bool {
        matches!(self, Self::Array | Self::Tuple)
    }
}

/// Whether a key and its colon stand at an offset.
#[derive(Clone, Copy, PartialEq)]
pub enum Member {
    No,
    Yes,
    /// The text ends before that is known.
    Cut,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Quote {
    Double,
    Single,
    CurlyDouble,
    CurlySingle,
    /// `\"`
    Escaped,
    /// `<|"|>`
    Token,
    /// `<escape>`
    Tag,
}

impl Quote {
    pub fn width(self) -> usize {
        match self {
            Self::Double | Self::Single => 1,
            Self::Escaped => 2,
            Self::CurlyDouble | Self::CurlySingle => 3,
            Self::Token => 5,
            Self::Tag => 8,
        }
    }

    pub fn is_one_character(self) -> bool {
        !matches!(self, Self::Escaped | Self::Token | Self::Tag)
    }
}

/// The start and end of a closing quote; empty where the quote is missing.
pub type Close = (usize, usize);

const MAX_KEY_WORDS: usize = 6;
/// How special tokens and the tags of calls begin.
const TERMINATORS: [&str; 7] = [
    "<｜",
    "<tool_call",
    "<end_",
    "</tool",
    "</function",
    "</invoke",
    "[TOOL_CALLS]",
];

#[inline]
pub fn is_word_byte(byte: u8) -> bool {
    const WORD_BYTES: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0u8);
        while byte.is_ascii() {
            table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_';
            byte += 1;
        }
        table
    };
    WORD_BYTES[usize::from(byte)]
}

impl<'a> Text<'a> {
    /// A key with no escapes that starts with `first` at `at`, and the offset after its colon.
    #[inline(always)]
    pub fn plain_key(self, at: usize, first: u8) -> Option<(&'a [u8], usize)> {
        if matches!(first, b'"' | b'\'') {
            let end = self.plain_run_end(at + 1, first) + 2;
            return match self.0.get(at + 1..end)? {
                [key @ .., close, b':'] if *close == first => Some((key, end)),
                _ => None,
            };
        }
        let end = self.run_end(at, is_word_byte);
        (end > at && self.byte(end) == b':').then(|| (self.slice(at, end), end + 1))
    }

    #[inline]
    pub fn is_comment(self, at: usize) -> bool {
        match self.byte(at) {
            b'/' => matches!(self.byte(at + 1), b'/' | b'*'),
            b'#' => self.is_among_or_end(at + 1, b" \t\r\n"),
            _ => false,
        }
    }

    /// The end of the text, or a fence or token with which a model leaves its arguments.
    #[inline]
    pub fn is_terminator(self, at: usize) -> bool {
        match self.get(at) {
            None => true,
            Some(b'`' | b'<' | b'[' | b'O') => self.is_terminating_token(at),
            _ => false,
        }
    }

    fn is_terminating_token(self, at: usize) -> bool {
        (self.has(at, "```") && self.is_among_or_end(at + 3, b" \t\r\n<`"))
            || (self.has(at, "<|") && self.byte(at + 2) != b'"')
            || (self.before(at) == b'\n' && self.has(at, "Observation:"))
            || self.has_any(at, &TERMINATORS)
            || self.end_marker_end(at).is_some()
    }

    #[inline]
    pub fn opening_quote(self, at: usize) -> Option<Quote> {
        match self.byte(at) {
            b'"' => Some(Quote::Double),
            b'\'' => Some(Quote::Single),
            b'\\' if self.byte(at + 1) == b'"' => Some(Quote::Escaped),
            0xE2 | 0xEF if self.has_any(at, &["“", "”", "„", "＂"]) => {
                Some(Quote::CurlyDouble)
            }
            0xE2 if self.has_any(at, &["‘", "’"]) => Some(Quote::CurlySingle),
            b'<' if self.has(at, "<|\"|>") => Some(Quote::Token),
            b'<' if self.has(at, "<escape>") => Some(Quote::Tag),
            _ => None,
        }
    }

    /// The end of the one-character quote at `at`, if it could close `quote`.
    #[inline]
    pub fn quote_end(self, at: usize, quote: Quote) -> Option<usize> {
        let found = self.opening_quote(at)?;
        let straight = match quote {
            Quote::CurlyDouble => Quote::Double,
            Quote::CurlySingle => Quote::Single,
            _ => quote,
        };
        (found == quote || found == straight).then(|| at + found.width())
    }

    /// The first unescaped quote that could close `quote`.
    #[inline]
    pub fn closing_quote(self, body: usize, quote: Quote) -> Option<Close> {
        let byte = match quote {
            Quote::Double => b'"',
            Quote::Single => b'\'',
            _ => return self.unusual_closing_quote(body, quote),
        };
        let mut at = body;
        loop {
            at = self.plain_run_end(at, byte);
            match self.get(at)? {
                b'\\' => at += 2,
                found if found == byte => return Some((at, at + 1)),
                _ => at += 1,
            }
        }
    }

    fn unusual_closing_quote(self, body: usize, quote: Quote) -> Option<Close> {
        if matches!(quote, Quote::Token | Quote::Tag) {
            let token = self.slice(body - quote.width(), body);
            return self.find(body, token).map(|at| (at, at + quote.width()));
        }
        let mut at = body;
        loop {
            at += match (quote, self.rest(at)) {
                (_, []) => return None,
                (Quote::Escaped, [b'"', ..]) => return Some((at, at + 1)),
                (Quote::Escaped, [b'\\', b'"', ..]) => return Some((at, at + 2)),
                (Quote::Escaped, [b'\\', b'\\', b'\\', ..]) => 4,
                (Quote::Escaped, [b'\\', b'\\', ..]) => 3,
                (_, [b'\\', ..]) => 2,
                _ => match self.quote_end(at, quote) {
                    Some(end) => return Some((at, end)),
                    None => 1,
                },
            };
        }
    }

    pub fn bare_key_end(self, mut at: usize) -> usize {
        loop {
            at = self.run_end(at, |byte| is_word_byte(byte) || b"$.-".contains(&byte));
            at += match self.rest(at) {
                [b'\\', b'_', ..] => 2,
                [b'\\', b'u', ..] if self.hex(at + 2, 4).is_some() => 6,
                _ if self.is_foreign(at) => self.width(at),
                _ => return at,
            };
        }
    }

    /// Where the colon stands after an unquoted key of several words: `Cost Centre:`, `Size (cm):`.
    pub fn spaced_key_end(self, at: usize) -> Option<usize> {
        let mut end = self.bare_key_end(at);
        if end == at || self.byte(at).is_ascii_digit() {
            return None;
        }
        for _ in 1..MAX_KEY_WORDS {
            let word = self.run_end(end, |byte| b" ()&%@/".contains(&byte));
            if word == end || Text(self.slice(end, word)).contains("//") {
                break;
            }
            end = self.bare_key_end(word);
            if self.is_colon(end) {
                return (self.before(end) != b' ').then_some(end);
            }
        }
        None
    }

    /// A colon, but not that of a URL.
    fn is_colon(self, at: usize) -> bool {
        self.mark(at) == b':' && !self.has(at, "://")
    }

    /// A key and its colon, with no repair but for the kind of quotes.
    pub fn starts_member(self, at: usize) -> bool {
        let end = match self.opening_quote(at) {
            Some(quote) => self
                .closing_quote(at + quote.width(), quote)
                .map_or(at, |close| close.1),
            None => self.bare_key_end(at),
        };
        end > at && self.is_colon(self.after_blanks(end))
    }

    pub fn is_leading_comma(self, at: usize) -> bool {
        self.mark(at) == b',' && self.starts_literal(self.after_mark(at))
    }

    #[inline]
    pub fn is_separator(self, at: usize) -> bool {
        self.mark(at) == b':' || (self.byte(at) == b'=' && self.byte(at + 1) != b'=')
    }

    /// A keyword, its end, and whether `json.loads` knows that spelling.
    pub fn keyword(self, at: usize) -> Option<(Scalar<'static>, usize, bool)> {
        let signed = matches!(self.byte(at), b'+' | b'-');
        let end = self.run_end(at + usize::from(signed), is_word_byte);
        let (keyword, is_json) = match self.slice(at, end) {
            b"true" => (Scalar::Boolean(true), true),
            b"false" => (Scalar::Boolean(false), true),
            b"null" => (Scalar::Null, true),
            b"True" | b"TRUE" => (Scalar::Boolean(true), false),
            b"False" | b"FALSE" => (Scalar::Boolean(false), false),
            b"None" | b"Null" | b"NULL" => (Scalar::Null, false),
            b"NaN" | b"+NaN" | b"-NaN" => (Scalar::Float(f64::NAN), !signed),
            b"Infinity" | b"+Infinity" => (Scalar::Float(f64::INFINITY), !signed),
            b"-Infinity" => (Scalar::Float(f64::NEG_INFINITY), true),
            _ => return None,
        };
        Some((keyword, end, is_json))
    }

    /// Whether a value that needs no guessing starts here.
    pub fn starts_literal(self, at: usize) -> bool {
        matches!(self.mark(at), b'0'..=b'9' | b'{' | b'[')
            || self.opening_quote(at).is_some()
            || self.keyword(at).is_some()
    }

    /// `"wings" 4`
    pub fn lacks_colon(self, key: usize, quote: Quote, after_key: usize) -> bool {
        let body = key + quote.width();
        let (end, value) = (self.bare_key_end(body), self.after_blanks(after_key));
        let plain = quote.is_one_character() && end > body && end + self.width(end) == after_key;
        plain && value > after_key && self.starts_literal(value)
    }

    /// `"wings: 4`
    pub fn unclosed_key_end(self, key: usize) -> Option<usize> {
        if self.byte(key) != b'"' {
            return None;
        }
        Some(self.bare_key_end(key + 1)).filter(|&end| end > key + 1 && self.has(end, ": "))
    }

    #[inline]
    pub fn member_at(self, at: usize) -> Member {
        let quote = self.opening_quote(at);
        let end = match quote {
            Some(quote) => match self.closing_quote(at + quote.width(), quote) {
                Some((_, end)) => end,
                None => return Member::Cut,
            },
            None => match self.bare_key_end(at) {
                end if end > at => end + usize::from(self.byte(end) == b'"'),
                _ if self.ends_at(at) => return Member::Cut,
                _ => return Member::No,
            },
        };
        if self.byte(end) == b':' {
            return Member::Yes;
        }
        self.member_after_key(at, quote, end)
    }

    fn member_after_key(self, key: usize, quote: Option<Quote>, end: usize) -> Member {
        let separator = self.after_blanks(end);
        if separator == self.len() {
            return Member::Cut;
        }
        let found = self.is_separator(separator)
            || (self.is_comment(separator) && (separator > end || self.has(end, "/*")))
            || quote.is_some_and(|quote| self.lacks_colon(key, quote, end))
            || self.unclosed_key_end(key).is_some();
        if found { Member::Yes } else { Member::No }
    }
}
