//! Finds the values in a text, among fences, prose, reasoning and special tokens.

use super::containers::Outermost;
use super::cursor::Cursor;
use super::lookahead::{Member, Quote, is_word_byte};
use super::text::Text;
use super::{Builder, Found, Options, Reason, Repair, Result};

const MAX_ENCODINGS: usize = 8;

/// What is known of the text around the values.
#[derive(Default)]
struct Surroundings {
    /// Where the first value or prose stands.
    first: Option<usize>,
    in_prose: bool,
    /// Of prose; a value inside them is part of something unread.
    open_brackets: usize,
    open_call: bool,
    after_call: bool,
    after_object: bool,
    starts_with_key: bool,
    /// Whether the last value was an object, if there was one.
    last_is_object: Option<bool>,
}

pub struct Document<'a, 'b, B: Builder> {
    pub cursor: Cursor<'a>,
    pub found: Found<B::Value>,
    builder: &'b mut B,
    encodings: usize,
    /// Of the piece being read.
    start: usize,
    around: Surroundings,
}

impl<'a, 'b, B: Builder> Document<'a, 'b, B> {
    #[inline]
    pub fn new(text: &'a [u8], options: Options, builder: &'b mut B) -> Self {
        Self {
            cursor: Cursor::new(text, options),
            found: Found::new(),
            builder,
            encodings: 0,
            start: 0,
            around: Surroundings::default(),
        }
    }

    #[inline]
    pub fn scan(&mut self) -> Result<()> {
        self.scan_on().or_else(|refusal| {
            // Templates that open the reasoning block themselves leave only its closing tag.
            // Beside a raw line break it is not part of a well-formed string.
            let text = self.cursor.text;
            if !self.around.in_prose {
                return Err(refusal);
            }
            let (_, end) = (self.start..text.len())
                .find_map(|at| Some((at, text.lone_closer_end(at)?)))
                .filter(|&(at, end)| text.before(at) == b'\n' || text.byte(end) == b'\n')
                .filter(|_| (0..text.len()).all(|at| text.reasoning_opener(at).is_none()))
                .ok_or(refusal)?;
            self.forget_reasoning(end);
            self.scan_on()
        })
    }

    /// A shortcut for a text that starts with an object. Gives it if nothing follows.
    #[inline]
    pub fn read_leading_object(&mut self) -> Result<Option<B::Value>> {
        let text = self.cursor.text;
        if !matches!(text.0, [b'{', b'"' | b'\'', ..]) {
            return Ok(None);
        }
        let object = self.cursor.read_outermost(self.builder, Outermost::Value)?;
        if self.cursor.at == text.len() {
            return Ok(Some(object));
        }
        self.found.push((object, 0..self.cursor.at));
        (self.around.first, self.around.last_is_object) = (Some(0), Some(true));
        self.around.after_object = true;
        Ok(None)
    }

    fn scan_on(&mut self) -> Result<()> {
        let text = self.cursor.text;
        loop {
            if self.around.in_prose {
                self.cursor.at = text.after_blanks(self.cursor.at);
            } else {
                self.cursor.skip_blanks_and_comments();
            }
            self.start = self.cursor.at;
            if self.start >= text.len() {
                return Ok(());
            }
            if is_observation(text, self.start) {
                self.cursor.repair("invented_observation", self.start);
                return Ok(());
            }
            if !(self.skip_markup()? || self.read_value()? || self.skip_stray_closers()?) {
                self.skip_prose();
            }
        }
    }

    fn skip_markup(&mut self) -> Result<bool> {
        let (text, at) = (self.cursor.text, self.start);
        if !self.around.after_object && text.has_any(at, &["</parameter>", "</arg_value>"]) {
            self.note_stray_argument();
        }
        if text.byte(at) == b'`' {
            self.cursor.repair("code_fence", at);
            self.cursor.at = fence_end(text, at);
        } else if text.byte(at) != b'<' && !text.may_start_marker(at) {
            return Ok(false);
        } else if let Some((body, closing)) = text.reasoning_opener(at) {
            self.cursor.repair("reasoning_block", at);
            self.cursor.at = match text.find(body, &closing) {
                Some(close) => close + closing.len(),
                None if self.found.is_empty() => return Err(Reason::CutOff.at(text.len())),
                None => text.len(),
            };
        } else if let Some(end) = text.lone_closer_end(at) {
            self.forget_reasoning(end);
        } else if let Some(end) = text.end_marker_end(at) {
            self.cursor.repair("special_token", at);
            self.cursor.at = end;
        } else if let Some(end) = token_end(text, at) {
            self.cursor.repair("special_token", at);
            self.cursor.at = end;
            if self.around.after_object && !is_frame(text, at, end) {
                self.note_stray_argument();
            }
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn note_stray_argument(&mut self) {
        self.cursor.lacks_values = true;
        self.cursor.repair("stray_argument", self.start);
    }

    fn forget_reasoning(&mut self, end: usize) {
        self.found.clear();
        self.around = Surroundings::default();
        self.cursor.repairs.clear();
        self.cursor.lacks_values = false;
        self.cursor.repair("reasoning_block", 0);
        self.cursor.at = end;
    }

    fn read_value(&mut self) -> Result<bool> {
        let (text, at) = (self.cursor.text, self.start);
        let mark = text.mark(at);
        if self.around.first.is_none() {
            self.around.first = Some(at);
            if mark != b'{'
                && (self.read_encoded()? || self.read_leading_call()? || self.read_pairs()?)
            {
                return Ok(true);
            }
        }
        match mark {
            b'{' if looks_like_object(text, at) => self.read(Outermost::Value)?,
            b'[' if looks_like_array(text, at) => return self.read_array(),
            b'(' if in_name(text.before(at)) && self.around.after_call => {
                return Err(Reason::SeveralValues.at(at));
            }
            b'(' if in_name(text.before(at)) && text.byte(at + 1) == b'{' => {
                self.cursor
                    .repair("call_syntax", text.run_start(at, in_name));
                self.read(Outermost::CallArguments)?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn read(&mut self, kind: Outermost) -> Result<()> {
        let (text, start) = (self.cursor.text, self.cursor.at);
        let value = self.cursor.read_outermost(self.builder, kind)?;
        let (around, source) = (&self.around, Text(text.slice(start, self.cursor.at)));
        let is_object = kind != Outermost::Value || text.mark(start) == b'{';
        // Footnotes like [1] hold nothing that could be taken for the arguments.
        if is_object || source.contains("{") {
            // In `a: {"b": 1}, "c": 2}` the brace is not stray: the opening one is missing.
            let doubtful = around.starts_with_key && self.cursor.guessed_at.is_some();
            if doubtful || around.open_brackets > 0 || around.open_call || self.follows_key(start) {
                return Err(Reason::Fragment.at(start));
            }
            if text.before(start) == b'\'' && source.contains("\\\\") {
                return Err(Reason::AmbiguousBackslash.at(start));
            }
            self.around.after_object = true;
        } else if around.open_brackets > 0 {
            return Ok(());
        }
        self.around.after_call |= kind == Outermost::CallArguments;
        self.found.push((value, start..self.cursor.at));
        (self.around.in_prose, self.around.last_is_object) = (false, Some(is_object));
        Ok(())
    }

    fn read_array(&mut self) -> Result<bool> {
        let (at, repairs) = (self.start, self.cursor.repairs.len());
        match self.read(Outermost::Value) {
            Err(_) if self.around.first != Some(at) && is_flat_array(self.cursor.text, at) => {
                self.cursor.at = at;
                self.cursor.repairs.truncate(repairs);
                Ok(false)
            }
            outcome => outcome.map(|()| true),
        }
    }

    /// A JSON string that holds the JSON.
    fn read_encoded(&mut self) -> Result<bool> {
        let (text, at) = (self.cursor.text, self.start);
        let inner = text.rest(text.after_blanks(at + 1));
        if text.byte(at) != b'"' || !matches!(inner, [b'{' | b'[' | b'`', ..] | [b'\\', b'"', ..]) {
            return Ok(false);
        }
        let close = text
            .closing_quote(at + 1, Quote::Double)
            .ok_or(Reason::CutOffString.at(at))?;
        if !text.is_terminator(text.after_blanks(close.1)) {
            return Ok(false);
        }
        if self.encodings == MAX_ENCODINGS {
            return Err(Reason::TooDeep.at(at));
        }
        self.cursor.repair("double_encoded", at);
        let content = self.cursor.decode(text.slice(at + 1, close.0), at)?;
        let mut inner = Document::new(&content, self.cursor.options, &mut *self.builder);
        inner.encodings = self.encodings + 1;
        inner.scan().map_err(|refusal| refusal.reason.at(at))?;
        self.found.extend(
            inner
                .found
                .into_iter()
                .map(|(value, _)| (value, at..close.1)),
        );
        self.cursor.lacks_values |= inner.cursor.lacks_values;
        self.around.last_is_object = inner.around.last_is_object;
        self.around.after_object = inner.around.after_object;
        self.cursor.repairs.extend(
            inner
                .cursor
                .repairs
                .iter()
                .map(|&repair| Repair { at, ..repair }),
        );
        self.cursor.at = close.1;
        Ok(true)
    }

    fn read_leading_call(&mut self) -> Result<bool> {
        let (text, at) = (self.cursor.text, self.start);
        let parenthesis = text.bare_key_end(at);
        if text.byte(parenthesis) != b'(' {
            return Ok(false);
        }
        let first = text.after_blanks(parenthesis + 1);
        let named =
            parenthesis > at && (b"){\"'".contains(&text.byte(first)) || text.has(first, "**{"));
        if !(named || text.is_among_or_end(text.after_blanks(text.bare_key_end(first)), b"=:")) {
            return Ok(false);
        }
        self.cursor.repair("call_syntax", at);
        self.cursor.at = parenthesis;
        self.read(Outermost::CallArguments).map(|()| true)
    }

    /// `"a": 1, "b": 2` or `a=1, b=2`
    fn read_pairs(&mut self) -> Result<bool> {
        let (text, at) = (self.cursor.text, self.start);
        let quote = text.opening_quote(at);
        let close = quote.and_then(|quote| text.closing_quote(at + quote.width(), quote));
        let key_end = close.map_or_else(|| text.bare_key_end(at), |close| close.1);
        let (separator, quoted) = (text.after_blanks(key_end), quote.is_some());
        if key_end == at || !text.is_separator(separator) {
            return Ok(false);
        }
        if !quoted && text.byte(separator) != b'=' {
            self.around.starts_with_key = !text.byte(at).is_ascii_uppercase();
            return Ok(false);
        }
        if !quoted && separator > key_end && text.has(separator, "= {") {
            return Err(Reason::Fragment.at(separator + 2));
        }
        self.cursor.repair(
            if quoted {
                "missing_opening_brace"
            } else {
                "key_value_pairs"
            },
            at,
        );
        self.read(Outermost::Pairs)?;
        let end = self.cursor.at;
        if quoted && end == text.len() && text.mark_before(text.before_blanks(end)) != b'}' {
            self.cursor.guess("missing_closing_brace", end)?;
        }
        Ok(true)
    }

    fn skip_stray_closers(&mut self) -> Result<bool> {
        let (text, at, around) = (self.cursor.text, self.start, &self.around);
        let is_closer = |at| b"}]".contains(&text.mark(at));
        if self.found.is_empty() || around.open_brackets > 0 || !is_closer(at) {
            return Ok(false);
        }
        if around.in_prose {
            // The value before it may have ended too early, at a bracket inside a string.
            let suspect = text.mark(at) == b'}' || around.last_is_object == Some(false);
            return if suspect {
                Err(Reason::Unbalanced.at(at))
            } else {
                Ok(false)
            };
        }
        self.cursor.guess("stray_bracket", at)?;
        while is_closer(self.cursor.at) {
            self.cursor.at = text.after_mark(self.cursor.at);
        }
        if around.starts_with_key || self.cursor.members_go_on() {
            return Err(Reason::Unbalanced.at(at));
        }
        Ok(true)
    }

    fn skip_prose(&mut self) {
        let (text, at, around) = (self.cursor.text, self.start, &mut self.around);
        if !around.in_prose {
            self.cursor.repair("prose", at);
        }
        around.in_prose = true;
        match text.mark(at) {
            b'{' | b'[' => around.open_brackets += 1,
            b'}' | b']' => around.open_brackets = around.open_brackets.saturating_sub(1),
            b'(' => around.open_call = in_name(text.before(at)),
            b')' => around.open_call = false,
            _ => {}
        }
        let stops = |&at: &usize| b"{}[]()<`\n".contains(&text.mark(at)) || text.has(at, "◁");
        let stop = (at + 1..text.len()).find(stops);
        self.cursor.at = stop.unwrap_or(text.len());
        if self.around.after_object && !is_remark(text, at, self.cursor.at) {
            self.note_stray_argument();
        }
    }

    /// Whether a value is only one member of something that lacks its braces.
    fn follows_key(&self, at: usize) -> bool {
        let (text, first) = (self.cursor.text, self.around.first.unwrap_or(at));
        let after_separator = text.before_blanks(at);
        let separator = text.before(after_separator);
        if after_separator <= first || !b":=".contains(&separator) {
            return false;
        }
        let key_end = text.before_blanks(after_separator - 1);
        match text.run_start(key_end, in_name) {
            key if key == key_end => b"\"'".contains(&text.before(key_end)),
            key if separator == b'=' => text.before(text.before_blanks(key)) == b',',
            key => key > first && self.around.starts_with_key,
        }
    }
}

fn in_name(byte: u8) -> bool {
    is_word_byte(byte) || b".-".contains(&byte)
}

fn is_observation(text: Text, at: usize) -> bool {
    let after = |at: usize, token: &str| at + if text.has(at, token) { token.len() } else { 0 };
    match text.byte(at) {
        b'<' => ["tool_response", "observation"]
            .iter()
            .any(|tag| text.has(after(at + 1, "|"), tag)),
        b'O' | b'*' if at == 0 || text.before(at) == b'\n' => ["Observation:", "Observation**:"]
            .iter()
            .any(|label| text.has(after(at, "**"), label)),
        _ => false,
    }
}

fn fence_end(text: Text, at: usize) -> usize {
    let ticks_end = text.run_end(at, |byte| byte == b'`');
    let language_end = text.run_end(ticks_end, is_word_byte);
    let labelled = ticks_end >= at + 3 && text.is_among_or_end(language_end, b" \t\r\n{[");
    if labelled { language_end } else { ticks_end }
}

fn token_end(text: Text, at: usize) -> Option<usize> {
    if text.byte(at) != b'<' {
        return None;
    }
    let close = text.run_end(at + 1, |byte| !b"<>{}\"' \t\r\n".contains(&byte));
    (close > at + 1 && text.byte(close) == b'>').then_some(close + 1)
}

/// Whether markup after a value is a special token, a closing tag, or a plain tag that holds no
/// text. Any other may give an argument: `<force>true</force>`, `<force/>`.
fn is_frame(text: Text, at: usize, end: usize) -> bool {
    if text.has_any(at, &["</", "<|", "<｜"]) {
        return true;
    }
    let is_plain = !text.slice(at, end).contains(&b'=') && text.byte(end - 2) != b'/';
    let next = text.after_blanks(end);
    is_plain && (next == text.len() || b"<{`".contains(&text.mark(next)))
}

/// Whether prose after a value is only words, with no `a=1`, `--force` or colon after a key.
fn is_remark(text: Text, start: usize, end: usize) -> bool {
    (start..end).all(|at| match text.byte(at) {
        b'=' => false,
        b'-' => !(text.byte(at + 1) == b'-' && text.byte(at + 2).is_ascii_lowercase()),
        b':' => at == start || ends_label(text, start, at),
        _ => true,
    })
}

/// Whether a colon in the prose that begins at `start` ends a label or a sentence, and no key.
fn ends_label(text: Text, start: usize, colon: usize) -> bool {
    let word = text.run_start(colon, in_name);
    if word < start || !(text.byte(word).is_ascii_alphabetic() || text.byte(word) == b'_') {
        return !b"\"'".contains(&text.before(colon));
    }
    let leads = word == start || text.before(text.before_blanks(word)) == b',';
    let is_key = leads && text.byte(word).is_ascii_lowercase();
    let value = text.run_end(colon + 1, |byte| b" \t".contains(&byte));
    !is_key && (text.mark(value) == b'{' || !text.starts_literal(value))
}

fn is_flat_array(text: Text, at: usize) -> bool {
    let stops =
        |&at: &usize| b"[]{}()<\\/#\n".contains(&text.mark(at)) || text.opening_quote(at).is_some();
    text.byte(at) == b'['
        && (at + 1..text.len())
            .find(stops)
            .is_some_and(|at| text.byte(at) == b']')
}

#[inline]
fn looks_like_object(text: Text, at: usize) -> bool {
    let at = text.after_mark(at + usize::from(text.has(at, "{{")));
    text.opening_quote(at).is_some()
        || b"},".contains(&text.mark(at))
        || text.is_comment(at)
        || text.member_at(at) != Member::No
        || text
            .spaced_key_end(at)
            .is_some_and(|end| text.starts_literal(text.after_mark(end)))
}

fn looks_like_array(text: Text, at: usize) -> bool {
    let at = text.after_mark(at);
    at == text.len()
        || b"]-+.(".contains(&text.mark(at))
        || text.starts_literal(at)
        || text.is_leading_comma(at)
        || text.is_comment(at)
}
