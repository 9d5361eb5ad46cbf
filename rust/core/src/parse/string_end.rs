//! Where a string ends, when quotes may be unescaped, missing or of the wrong kind.

use super::cursor::Cursor;
use super::lookahead::{Close, Member, Quote, Within, is_word_byte};
use super::paths::ends_in_path;
use super::text::Text;
use super::{Reason, Result};

impl Cursor<'_> {
    /// The end of the string's content, and the offset at which reading goes on.
    pub fn find_string_end(&mut self, quote: Quote, within: Within) -> Result<Close> {
        let (text, body) = (self.text, self.at + quote.width());
        let first = text.closing_quote(body, quote);
        let among_bare_keys = within == Within::Object && self.key_quote.is_none();
        if let Some(first) = first.filter(|&first| {
            may_close(text, first, within, false)
                || (among_bare_keys && spaced_key_follows(text, first.1))
        }) {
            return Ok(first);
        }
        if quote == Quote::Double && (first.is_some() || !self.options.cut_off) {
            let limit = first.map_or(text.len(), |first| first.0);
            let end = self.curly_close(body, limit, within);
            if let Some(end) = end.or_else(|| path_close(text, body, limit, within)) {
                return Ok(end);
            }
        }
        match first {
            Some(_) => self.walk_inner_quotes(body, quote, within),
            None => self.close_before_final_brace(body, within),
        }
    }

    /// `"Canal Walk”`
    fn curly_close(&mut self, body: usize, limit: usize, within: Within) -> Option<Close> {
        let text = self.text;
        let at = (body..limit).find(|&at| text.opening_quote(at) == Some(Quote::CurlyDouble))?;
        (text.has(at, "”") && closes_before_more(text, (at, at + 3), within)).then(|| {
            self.repair("curly_quotes", at);
            (at, at + 3)
        })
    }

    /// `{"city": "Porto}`
    fn close_before_final_brace(&mut self, body: usize, within: Within) -> Result<Close> {
        let text = self.text;
        let repairable = within == Within::Object && !self.options.cut_off;
        if let Some(brace) = text.find(body, "}").filter(|_| repairable) {
            let (mut at, mut braces) = (brace, 0);
            while text.byte(at) == b'}' {
                braces += 1;
                at = text.after_blanks(at + 1);
            }
            let line_end = text.before_blanks(brace);
            let end = if b"\r\n".contains(&text.byte(line_end)) {
                line_end
            } else {
                brace
            };
            let is_final = braces == self.depth && text.is_terminator(at);
            if is_final && is_plain(text, body, end) && !text.slice(brace, at).contains(&b'\\') {
                self.guess("missing_quote", end)?;
                return Ok((end, end));
            }
        }
        Err(Reason::CutOffString.at(self.at))
    }

    /// Quotes inside a string must pair up, apostrophes and inch marks aside.
    fn walk_inner_quotes(&mut self, body: usize, quote: Quote, within: Within) -> Result<Close> {
        let text = self.text;
        let single = matches!(quote, Quote::Single | Quote::CurlySingle);
        let (mut first, mut in_pair, mut german) = (None, false, false);
        let (mut brackets, mut braces) = (0usize, 0usize);
        let mut next = body;
        loop {
            let at = text.run_end(next, |byte| !is_landmark(byte));
            let Some(byte) = text.get(at) else { break };
            next = at + 1;
            match byte {
                b'(' | b'[' => brackets += 1,
                b')' | b']' => brackets = brackets.saturating_sub(1),
                b'{' => (brackets, braces) = (brackets + 1, braces + 1),
                b'}' => (brackets, braces) = (brackets.saturating_sub(1), braces.saturating_sub(1)),
                // In `print("a\n")` and `print("\"a\"")` the escape may be the inner string's own.
                b'\\'
                    if in_pair
                        && (text.byte(next) == b'n' || text.quote_end(next, quote).is_some()) =>
                {
                    return Err(Reason::AmbiguousBackslash.at(at));
                }
                b'\\' => next += 1,
                // `„ja"` is a pair too.
                0xE2 if quote == Quote::Double && !in_pair && text.has(at, "„") => {
                    (in_pair, german) = (true, true);
                }
                0xE2 if german && text.has_any(at, &["“", "”"]) => {
                    (in_pair, german) = (false, false)
                }
                _ => {}
            }
            let Some(end) = text.quote_end(at, quote) else {
                continue;
            };
            let before = text.before(at);
            if single && before.is_ascii_alphanumeric() && text.byte(end).is_ascii_alphabetic() {
                // An apostrophe.
            } else if in_pair {
                if opens_key(text, end, quote) || could_end_instead(text, end, brackets, within) {
                    return Err(Reason::AmbiguousQuote.at(at));
                }
                (in_pair, german) = (false, false);
            } else if let Some(first) = first
                && (brackets == 0 || !within.is_sequence())
                && may_close(text, (at, end), within, true)
            {
                self.repair("inner_quotes", first);
                return Ok((at, end));
            } else if braces == 0 && starts_member(text, at) && opens_key(text, end, quote) {
                return self.close_before_comma(body, at, within, first.is_none());
            } else if single || within.is_sequence() || !is_inch_mark(text, at) {
                // In a list, a line break may stand for the comma after an item such as `"f("`.
                let ends_item = within.is_sequence()
                    && text.slice(end, text.after_blanks(end)).contains(&b'\n');
                if first.is_none() && (ends_item || looks_like_a_close(text, (at, end), brackets)) {
                    return Err(Reason::AmbiguousQuote.at(at));
                }
                in_pair = true;
            }
            first.get_or_insert(at);
        }
        Err(match first {
            Some(first) if text.before(text.before_blanks(text.len())) == b'}' => {
                Reason::AmbiguousQuote.at(first)
            }
            _ => Reason::CutOffString.at(self.at),
        })
    }

    /// `{"city": "Porto, "nights": 2}`
    fn close_before_comma(
        &mut self,
        body: usize,
        key: usize,
        within: Within,
        plain: bool,
    ) -> Result<Close> {
        let comma = self.text.before_blanks(key) - 1;
        let plain = plain && self.text.byte(comma) == b',' && is_plain(self.text, body, comma);
        if !plain || within.is_sequence() {
            return Err(Reason::AmbiguousQuote.at(key));
        }
        self.guess("missing_quote", comma)?;
        Ok((comma, comma))
    }
}

/// A quote after a number: `27"` or `8x10"`, but not `room1"`. In a list it could as well end one
/// item before another that lacks its opening quote.
fn is_inch_mark(text: Text, at: usize) -> bool {
    let start = text.run_start(at, |byte| byte.is_ascii_digit() || b".,/-x".contains(&byte));
    let ends_word = is_word_byte(text.before(start)) && text.before(start - 1) != b'\\';
    text.before(at).is_ascii_digit() && text.byte(start).is_ascii_digit() && !ends_word
}

fn spaced_key_follows(text: Text, end: usize) -> bool {
    let comma = text.after_blanks(end);
    text.mark(comma) == b',' && text.spaced_key_end(text.after_mark(comma)).is_some()
}

fn is_landmark(byte: u8) -> bool {
    matches!(
        byte,
        b'"' | b'\'' | 0xE2 | 0xEF | b'\\' | b'(' | b')' | b'[' | b']' | b'{' | b'}'
    )
}

/// `may_close` for a first quote that ends at `end`, with shortcuts for what usually follows.
#[inline(always)]
pub fn plainly_closes(text: Text, end: usize, within: Within) -> bool {
    let plain = match text.byte(end) {
        b',' if within.is_sequence() => true,
        b',' => {
            let key = text.after_plain_blanks(end + 1);
            text.plain_key(key, text.byte(key)).is_some()
        }
        b']' => within.is_sequence(),
        byte => byte == b'}',
    };
    plain || may_close(text, (end - 1, end), within, false)
}

/// Whether what follows a quote carries on the enclosing value.
#[inline(never)]
fn may_close(text: Text, close: Close, within: Within, after_inner: bool) -> bool {
    let at = text.after_blanks(close.1);
    match text.mark(at) {
        _ if within == Within::Nothing => true,
        b'}' => true,
        b',' => within.is_sequence() || member_follows_comma(text, at, within),
        b']' if within.is_sequence() => true,
        b']' => {
            let following = text.after_mark(at);
            following == text.len() || b",}]".contains(&text.mark(following))
        }
        b')' => matches!(within, Within::Call | Within::Tuple),
        _ => may_close_without_mark(text, close, at, within, after_inner),
    }
}

#[cold]
fn may_close_without_mark(
    text: Text,
    close: Close,
    at: usize,
    within: Within,
    after_inner: bool,
) -> bool {
    let spaced = at > close.1;
    let could_open = b" ([{=".contains(&text.before(close.0));
    if at == text.len() {
        within == Within::Pairs || !(after_inner || (could_open && !escapes_quotes(text, close.0)))
    } else if text.is_comment(at) {
        let mut line = (at..text.len()).take_while(|&at| text.byte(at) != b'\n');
        (spaced && !after_inner)
            || !line.any(|at| text.opening_quote(at).is_some_and(Quote::is_one_character))
    } else if text.is_terminator(at) {
        true
    } else if within.is_sequence() {
        spaced && !could_open && text.starts_literal(at)
    } else {
        (spaced || text.byte(at) == b'"') && text.member_at(at) == Member::Yes
    }
}

/// Whether the quote before this one is escaped, as an inner one would then have been too.
fn escapes_quotes(text: Text, quote: usize) -> bool {
    let previous = memchr::memrchr(b'"', text.slice(0, quote));
    text.byte(quote) == b'"' && previous.is_some_and(|at| text.before(at) == b'\\')
}

#[inline]
fn member_follows_comma(text: Text, mut at: usize, within: Within) -> bool {
    while text.mark(at) == b',' {
        at = text.after_mark(at);
    }
    text.member_at(at) != Member::No
        || text.mark(at) == if within == Within::Call { b')' } else { b'}' }
        || text.is_comment(at)
        || text.is_terminator(at)
}

fn closes_before_more(text: Text, close: Close, within: Within) -> bool {
    let more = text.after_blanks(close.1) < text.len();
    more && within != Within::Nothing && may_close(text, close, within, true)
}

/// `"C:\Games\"`
fn path_close(text: Text, body: usize, limit: usize, within: Within) -> Option<Close> {
    let quote = body + memchr::memchr(b'"', text.slice(body, limit))?;
    let close = (quote, quote + 1);
    (closes_before_more(text, close, within) && ends_in_path(Text(text.slice(body, quote))))
        .then_some(close)
}

/// Whether content that lacks its closing quote can't have swallowed any structure.
fn is_plain(text: Text, start: usize, end: usize) -> bool {
    let content = text.slice(start, end);
    content.last().is_some_and(|last| !b" \t,;".contains(last))
        && !content.iter().any(|byte| b"{}[]\\\r\n".contains(byte))
        && !(start..end).any(|at| text.opening_quote(at) == Some(Quote::CurlyDouble))
        && !content
            .iter()
            .skip_while(|&&byte| byte != b',')
            .any(|byte| b":=".contains(byte))
}

fn opens_key(text: Text, body: usize, quote: Quote) -> bool {
    let mut end = text.bare_key_end(body);
    while end > body && text.byte(end) == b' ' {
        end = text.bare_key_end(end + 1);
    }
    let closed = text.quote_end(end, quote).filter(|_| end > body);
    closed.is_some_and(|closed| text.mark(text.after_blanks(closed)) == b':')
}

/// `"a" or "b"` and `"a" + b + "c"` are expressions, not strings with quotes inside.
fn looks_like_a_close(text: Text, (at, end): Close, brackets: usize) -> bool {
    text.byte(text.after_blanks(end)) == b'+'
        || text.has_any(end, &["、", "；"])
        || (brackets == 0 && text.before(at) != b'=' && b" \t\r\n,:;".contains(&text.mark(end)))
}

/// Whether the second quote of a pair reads as well as the edge of another string.
fn could_end_instead(text: Text, end: usize, brackets: usize, within: Within) -> bool {
    let following = text.after_blanks(end);
    match text.mark(following) {
        _ if text.byte(end).is_ascii_alphanumeric() => true,
        _ if brackets > 0 => false,
        b',' if within.is_sequence() => text.opening_quote(text.after_mark(following)).is_some(),
        mark => b")]}".contains(&mark),
    }
}

fn starts_member(text: Text, at: usize) -> bool {
    let previous = text.before_blanks(at);
    text.mark_before(previous) == b',' || text.slice(previous, at).contains(&b'\n')
}
