//! Quoted strings and keys, in every style of quote.

use super::cursor::Cursor;
use super::doubtful::has_doubtful_escape;
use super::escapes::{
    Escape, Meaning, escapes, escapes_inner_quote, push_character, push_wide_run, unicode_escape,
};
use super::lookahead::{Close, Member, Quote, Within};
use super::string_end::plainly_closes;
use super::text::Text;
use super::{Reason, Result};

/// Where the value of a string lies.
#[derive(Clone, Copy)]
pub enum Content {
    Verbatim(usize, usize),
    /// In `Cursor::decoded`.
    Decoded,
}

impl Text<'_> {
    #[inline]
    pub fn starts_string(self, at: usize) -> bool {
        self.opening_quote(at).is_some()
            || matches!(self.rest(at), [b'r' | b'R' | b'u', b'"' | b'\'', ..])
    }
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn bytes(&self, content: Content) -> &[u8] {
        match content {
            Content::Verbatim(start, end) => self.text.slice(start, end),
            Content::Decoded => &self.decoded,
        }
    }

    #[inline(always)]
    pub fn read_string(&mut self, within: Within) -> Result<Content> {
        match self.read_well_formed(within) {
            Some(content) => Ok(content),
            None => self.read_any_string(within),
        }
    }

    /// A shortcut for nearly all strings: straight quotes and everyday escapes, in one pass.
    #[inline(always)]
    fn read_well_formed(&mut self, within: Within) -> Option<Content> {
        let (text, start) = (self.text, self.at);
        let quote = Some(text.byte(start)).filter(|quote| matches!(quote, b'"' | b'\''))?;
        let stop = text.plain_run_end(start + 1, quote);
        let (content, end, is_json) = match text.byte(stop) {
            b'\\' => self.decode_everyday_escapes(quote)?,
            byte if byte == quote => (Content::Verbatim(start + 1, stop), stop + 1, true),
            _ => return None,
        };
        if text.byte(end) == quote || !plainly_closes(text, end, within) {
            return None;
        }
        if quote == b'\'' {
            self.repair("single_quotes", start);
        }
        if !is_json {
            self.repair("non_json_escape", start);
        }
        if let Content::Decoded = content {
            let suspects = self.suspect_escapes.iter().map(|at| at - start - 1);
            if has_doubtful_escape(Text(text.slice(start + 1, end - 1)), suspects) {
                self.repair("doubtful_escape", start);
            }
        }
        self.at = end;
        Some(content)
    }

    #[inline(never)]
    fn decode_everyday_escapes(&mut self, quote: u8) -> Option<(Content, usize, bool)> {
        let (text, mut at, mut is_json) = (self.text, self.at + 1, true);
        let mut decoded = std::mem::take(&mut self.decoded);
        decoded.clear();
        self.suspect_escapes.clear();
        // Spares most strings a series of reallocations.
        decoded.reserve(text.rest(at).len().min(1 << 17));
        loop {
            if text.byte(at) != b'\\' {
                at = text.copy_plain_run(at, quote, &mut decoded);
            }
            let byte = match text.rest(at) {
                [b'\\', b'n', b'a'..=b'z', ..] if self.options.exact => {
                    self.suspect_escapes.push(at);
                    b'\n'
                }
                [b'\\', b'n', ..] => b'\n',
                [b'\\', b'\\', ..] => b'\\',
                [b'\\', byte, ..] if *byte == quote => {
                    is_json &= quote == b'"';
                    quote
                }
                [b'\\', b'"' | b'\'', ..] => return None,
                [b'\\', b'u', ..] => {
                    let (width, code) = unicode_escape(text, at)?;
                    push_character(&mut decoded, code);
                    at += width;
                    if code >= 0x800 && text.has(at, "\\u") {
                        at = push_wide_run(text, at, &mut decoded);
                    }
                    continue;
                }
                [b'\\', ..] => {
                    let escape = Some(Escape::read(text, at)).filter(|escape| escape.is_json())?;
                    if let Meaning::Character(code) = escape.meaning {
                        push_character(&mut decoded, code);
                    }
                    if self.options.exact {
                        self.suspect_escapes.push(at);
                    }
                    at = escape.end;
                    continue;
                }
                _ => break,
            };
            decoded.push(byte);
            at += 2;
        }
        self.decoded = decoded;
        (text.byte(at) == quote).then_some((Content::Decoded, at + 1, is_json))
    }

    #[inline(never)]
    fn read_any_string(&mut self, within: Within) -> Result<Content> {
        let text = self.text;
        let raw = matches!(text.byte(self.at), b'r' | b'R');
        if text.opening_quote(self.at).is_none() {
            self.repair("python_literal", self.at);
            self.at += 1;
        }
        let start = self.at;
        let quote = text
            .opening_quote(start)
            .ok_or(Reason::NotAValue.at(start))?;
        if text.has(start, "\"\"\"") || text.has(start, "'''") {
            return self.read_triple_quoted(raw);
        }
        let close = if quote.is_one_character() {
            self.find_string_end(quote, within)?
        } else {
            let close = text.closing_quote(start + quote.width(), quote);
            close.ok_or(Reason::CutOffString.at(start))?
        };
        self.take(quote, close, raw)
    }

    fn read_triple_quoted(&mut self, raw: bool) -> Result<Content> {
        let (text, start) = (self.text, self.at);
        let quotes = text.slice(start, start + 3);
        self.repair("python_literal", start);
        let mut end = start + 3;
        while !text.rest(end).starts_with(quotes) || text.byte(end + 3) == quotes[0] {
            let byte = text.get(end).ok_or(Reason::CutOffString.at(start))?;
            end += 1 + usize::from(byte == b'\\');
        }
        self.at = end + 3;
        if raw {
            return Ok(Content::Verbatim(start + 3, end));
        }
        let content = text.slice(start + 3, end);
        self.check_inner_quotes(content, quotes[0] == b'\'', start)?;
        self.decoded = self.decode(content, start)?;
        Ok(Content::Decoded)
    }

    fn take(&mut self, quote: Quote, close: Close, raw: bool) -> Result<Content> {
        let (start, body) = (self.at, self.at + quote.width());
        let content = self.text.slice(body, close.0);
        self.at = close.1;
        match quote {
            Quote::Double => {}
            Quote::Single => self.repair("single_quotes", start),
            Quote::CurlyDouble | Quote::CurlySingle => self.repair("curly_quotes", start),
            Quote::Escaped => self.repair("escaped_quotes", start),
            Quote::Token | Quote::Tag => self.repair("token_quotes", start),
        }
        let raw = raw || matches!(quote, Quote::Token | Quote::Tag);
        if !raw && self.options.list_repairs && content.iter().any(|&byte| byte < 0x20) {
            self.repair("raw_control", start);
        }
        if raw || !content.contains(&b'\\') {
            return Ok(Content::Verbatim(body, close.0));
        }
        // Only escaped keys show that the content was escaped twice too.
        if quote == Quote::Escaped && self.key_quote != Some(Quote::Escaped) {
            return Err(Reason::AmbiguousBackslash.at(start));
        }
        let single = matches!(quote, Quote::Single | Quote::CurlySingle);
        self.check_inner_quotes(content, single, start)?;
        let once = self.decode(content, start)?;
        self.decoded = if quote == Quote::Escaped {
            self.decode(&once, start)?
        } else {
            once
        };
        Ok(Content::Decoded)
    }

    /// A shortcut for nearly all keys: no escapes, and the colon right after.
    #[inline(always)]
    pub fn read_plain_key(&mut self, mark: u8) -> Option<&'a [u8]> {
        let (key, end) = self.text.plain_key(self.at, mark)?;
        self.key_quote = match mark {
            b'"' => Some(Quote::Double),
            b'\'' => {
                self.repair("single_quotes", self.at);
                Some(Quote::Single)
            }
            // It may be an invented `Observation:`.
            b'O' => return None,
            _ if self.in_call => None,
            _ => {
                self.repair("unquoted_key", self.at);
                None
            }
        };
        self.at = end;
        Some(key)
    }

    /// A key and the colon after it.
    pub fn read_key(&mut self, within: Within) -> Result<Content> {
        let (text, start) = (self.text, self.at);
        let quote = text.opening_quote(start);
        self.key_quote = quote;
        let key = match quote {
            Some(quote) => self.read_quoted_key(quote)?,
            None => self.read_bare_key(within)?,
        };
        let after_key = self.at;
        let mark = self.skip_blanks_and_comments();
        if text.is_separator(self.at) {
            if mark == b'=' && !self.in_call {
                self.repair("equals_sign", self.at);
            }
            self.take_mark();
        } else if self.in_call {
            return Err(self.refusal(Reason::Positional, self.at));
        } else if quote.is_some_and(|quote| text.lacks_colon(start, quote, after_key)) {
            self.repair("missing_colon", after_key);
        } else {
            return Err(self.refusal(Reason::ExpectedColon, self.at));
        }
        Ok(key)
    }

    fn read_quoted_key(&mut self, quote: Quote) -> Result<Content> {
        let (text, start) = (self.text, self.at);
        let mut close = text.closing_quote(start + quote.width(), quote);
        let has_colon = close.is_some_and(|close| text.is_separator(text.after_blanks(close.1)));
        if !has_colon && let Some(end) = text.unclosed_key_end(start) {
            self.guess("missing_quote", end)?;
            close = Some((end, end));
        }
        self.take(quote, close.ok_or(Reason::CutOffString.at(start))?, false)
    }

    #[inline]
    fn read_bare_key(&mut self, within: Within) -> Result<Content> {
        let (text, start) = (self.text, self.at);
        let mut end = text.bare_key_end(start);
        // In `{note: yes, see this: x}` the words may go on with the text before them.
        if within == Within::Object
            && (self.has_spaced_key || !self.has_bare_text)
            && let Some(colon) = text.spaced_key_end(start)
        {
            self.repair("key_with_spaces", start);
            (end, self.has_spaced_key) = (colon, true);
        }
        self.at = end;
        if end == start {
            let cut = text.member_at(start) == Member::Cut;
            return Err(if cut {
                Reason::CutOff
            } else {
                Reason::ExpectedKey
            }
            .at(start));
        }
        if text.byte(end) == b'"' {
            self.guess("missing_quote", start)?;
            self.at += 1;
        } else if !self.in_call {
            self.repair("unquoted_key", start);
        }
        if !text.slice(start, end).contains(&b'\\') {
            return Ok(Content::Verbatim(start, end));
        }
        let kept = (start..end).filter(|&at| !text.has(at, "\\_"));
        let key: Vec<u8> = kept.map(|at| text.byte(at)).collect();
        if key.len() < end - start {
            self.repair("escaped_underscore", start);
        }
        self.decoded = self.decode(&key, start)?;
        Ok(Content::Decoded)
    }

    fn check_inner_quotes(&mut self, content: &[u8], single: bool, start: usize) -> Result<()> {
        if escapes_inner_quote(Text(content), if single { b'"' } else { b'\'' }) {
            return Err(Reason::AmbiguousBackslash.at(start));
        }
        if self.options.exact && !single && escapes(Text(content)).any(|each| each.letter == b'\'')
        {
            self.repair("escaped_apostrophe", start);
        }
        Ok(())
    }
}
