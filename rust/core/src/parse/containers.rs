//! Objects, arrays and the argument lists of calls.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::cursor::Cursor;
use super::exactness::{Commas, Place, is_large, is_rounded};
use super::lookahead::{Member, Within};
use super::scalars::Scalar;
use super::strings::Content;
use super::text::Text;
use super::{Builder, Reason, Result};

type Items<V> = SmallVec<[V; 8]>;

/// The kinds of value that nothing encloses.
#[derive(Clone, Copy, PartialEq)]
pub enum Outermost {
    Value,
    /// `(a=1, b=2)`, or one object in parentheses.
    CallArguments,
    /// Members with no opening brace.
    Pairs,
}

impl Cursor<'_> {
    /// Reads a value that nothing encloses, with a fresh allowance of guesses.
    pub fn read_outermost<B: Builder>(
        &mut self,
        builder: &mut B,
        kind: Outermost,
    ) -> Result<B::Value> {
        let (text, start) = (self.text, self.at);
        (self.depth, self.guessed_at) = (0, None);
        (self.in_call, self.key_quote, self.closed_array) = (false, None, false);
        (self.has_bare_text, self.has_spaced_key) = (false, false);
        self.argument_names = None;
        let value = match kind {
            Outermost::Value => self.read_value(builder, text.mark(start), Within::Nothing),
            Outermost::CallArguments => self.read_call(builder),
            Outermost::Pairs => self.read_members(builder, Within::Nothing, Within::Pairs),
        }?;
        // In `{"code": "s = "}"; go()"}` the brace belongs to the string.
        let quote = self.at.saturating_sub(2);
        if matches!(text.slice(quote, self.at + 1), b"\"}\"" | b"\")\"")
            && text.before(start) != b'"'
        {
            return Err(Reason::AmbiguousQuote.at(quote));
        }
        // In `{"a": [{"b": 1}, "b": 2}]}` the array went on, and an opening brace is missing.
        if self.closed_array && b",]}".contains(&text.mark(text.after_blanks(self.at))) {
            return Err(Reason::Unbalanced.at(self.at));
        }
        Ok(value)
    }

    #[inline(always)]
    fn read_value<B: Builder>(
        &mut self,
        builder: &mut B,
        mark: u8,
        within: Within,
    ) -> Result<B::Value> {
        let plain = match mark {
            b'{' => return self.read_members(builder, within, Within::Object),
            b'[' | b'(' => return self.read_sequence(builder, within),
            b'"' | b'\'' => None,
            b'-' | b'0'..=b'9' => self.read_plain_number(within),
            _ => self.read_plain_keyword(),
        };
        match plain {
            Some(scalar) => builder.scalar(scalar),
            None if mark == b'"' || self.text.starts_string(self.at) => {
                let content = self.read_string(within)?;
                builder.scalar(Scalar::String(self.bytes(content)))
            }
            None => {
                let start = self.at;
                let scalar = self.read_scalar(within)?;
                self.build_scalar(builder, scalar, start)
            }
        }
    }

    #[inline(never)]
    fn build_scalar<B: Builder>(
        &mut self,
        builder: &mut B,
        scalar: Scalar,
        start: usize,
    ) -> Result<B::Value> {
        let literal = self.text.slice(start, self.at);
        match scalar {
            _ if !self.options.exact => {}
            Scalar::Float(value) if is_rounded(literal, value) => {
                self.repair("inexact_number", start);
                return builder.rounded(value, literal);
            }
            _ if is_large(scalar) => self.repair("inexact_number", start),
            _ => {}
        }
        builder.scalar(scalar)
    }

    #[inline(always)]
    fn insert<B: Builder>(
        &mut self,
        builder: &mut B,
        members: &mut B::Members,
        (key, at): (&[u8], usize),
        value: B::Value,
    ) -> Result<()> {
        if builder.conflicts(members, key, &value)? {
            self.repair("repeated_key", at);
        }
        builder.insert(members, key, value)
    }

    fn read_members<B: Builder>(
        &mut self,
        builder: &mut B,
        parent: Within,
        within: Within,
    ) -> Result<B::Value> {
        let text = self.text;
        self.descend()?;
        let doubled = within == Within::Object && text.has(self.at, "{{");
        if doubled {
            self.repair("doubled_braces", self.at);
            self.at += 1;
        }
        if within != Within::Pairs {
            self.take_mark();
        }
        let closer = if within == Within::Call { b')' } else { b'}' };
        let mut members = builder.members();
        let (mut comma, mut separated) = (None, true);
        loop {
            let gap = self.at;
            let mark = self.skip_blanks_and_comments();
            let at = self.at;
            // JSON5 lets an object hold only a comment, so `parse` does.
            if self.after_comment && self.options.exact {
                let alone = mark == closer && separated && comma.is_none();
                self.note_placeholder(
                    gap,
                    if alone {
                        Place::Alone
                    } else {
                        Place::Elsewhere
                    },
                );
            }
            if separated
                && within == Within::Object
                && mark != closer
                && let Some(key) = self.read_plain_key(mark)
            {
                let mark = self.skip_blanks_and_comments();
                let value = self.read_value(builder, mark, Within::Object)?;
                self.insert(builder, &mut members, (key, at), value)?;
                // Taking the comma here saves a turn of the loop.
                separated = text.byte(self.at) == b',';
                if separated {
                    comma = Some(self.at);
                    self.at += 1;
                }
            } else if mark == b',' {
                if separated {
                    self.repair("extra_comma", at);
                }
                (comma, separated) = (Some(at), true);
                self.take_mark();
            } else if mark == closer {
                if let Some(comma) = comma.filter(|_| separated) {
                    self.repair("trailing_comma", comma);
                }
                self.take_mark();
                if doubled {
                    self.take_second_brace()?;
                }
                if parent != Within::Nothing
                    || within == Within::Call
                    || self.at == text.len()
                    || !self.members_go_on()
                {
                    break;
                }
                self.guess("stray_bracket", at)?;
                separated = false;
            } else if mark == b']' && !separated && within == Within::Object {
                if parent == Within::Array {
                    self.guess("missing_closing_brace", at)?;
                    break;
                }
                self.guess("stray_bracket", at)?;
                self.take_mark();
            } else if text.is_terminator(at) {
                self.close_at_terminator(within, separated)?;
                break;
            } else {
                if !separated {
                    if text.member_at(at) == Member::No {
                        return Err(Reason::ExpectedComma.at(at));
                    }
                    self.repair("missing_comma", at);
                }
                self.read_any_member(builder, &mut members, within)?;
                separated = false;
            }
        }
        self.depth -= 1;
        Ok(builder.object(members))
    }

    #[inline(never)]
    fn read_any_member<B: Builder>(
        &mut self,
        builder: &mut B,
        members: &mut B::Members,
        within: Within,
    ) -> Result<()> {
        let at = self.at;
        let key = match self.read_key(within)? {
            Content::Verbatim(start, end) => Cow::Borrowed(self.text.slice(start, end)),
            Content::Decoded => Cow::Owned(self.decoded.clone()),
        };
        // JSON lets the last of two equal keys win, but no language allows that in a call.
        if within != Within::Object
            && !self
                .argument_names
                .get_or_insert_default()
                .insert(key.clone())
        {
            return Err(Reason::RepeatedArgument.at(at));
        }
        let mark = self.skip_blanks_and_comments();
        let value = self.read_value(builder, mark, within)?;
        self.insert(builder, members, (&key, at), value)
    }

    fn take_second_brace(&mut self) -> Result<()> {
        if self.text.byte(self.at) != b'}' {
            return Err(self.refusal(Reason::Unbalanced, self.at));
        }
        self.at += 1;
        Ok(())
    }

    /// `{"a": 1}, "b": 2}`: the brace just read did not end the object.
    pub fn members_go_on(&self) -> bool {
        let text = self.text;
        let mut at = text.after_blanks(self.at);
        let comma = text.mark(at) == b',';
        if comma {
            at = text.after_mark(at);
        }
        if text.opening_quote(at).is_none() {
            return comma && (at == text.len() || text.member_at(at) == Member::Yes);
        }
        let member = text.member_at(at);
        member == Member::Yes || (comma && member == Member::Cut)
    }

    fn close_at_terminator(&mut self, within: Within, separated: bool) -> Result<()> {
        let provider_cut = self.options.cut_off && self.at == self.text.len();
        // A comment may have swallowed the rest of the object.
        if separated || provider_cut || self.after_comment || within == Within::Call {
            return Err(Reason::CutOff.at(self.at));
        }
        if within == Within::Object {
            self.guess("missing_closing_brace", self.at)?;
        }
        Ok(())
    }

    fn read_sequence<B: Builder>(&mut self, builder: &mut B, parent: Within) -> Result<B::Value> {
        let (text, start) = (self.text, self.at);
        let is_tuple = text.byte(start) == b'(';
        let (within, closer) = if is_tuple {
            (Within::Tuple, b')')
        } else {
            (Within::Array, b']')
        };
        if is_tuple {
            self.repair("python_literal", start);
        }
        self.descend()?;
        self.take_mark();
        let mut items = Items::new();
        let mut comma = None;
        let may_end_early = parent == Within::Object && !is_tuple;
        let mut commas = Commas::default();
        loop {
            let item_end = self.at;
            let mark = self.skip_blanks_and_comments();
            let (at, separated) = (self.at, comma.is_some() || items.is_empty());
            if self.after_comment {
                let place = match (mark == closer && separated, items.is_empty()) {
                    (true, true) => Place::Alone,
                    (true, false) => Place::LastItem,
                    _ => Place::Elsewhere,
                };
                self.note_placeholder(item_end, place);
            }
            if mark == b',' && !separated {
                comma = Some(at);
                self.take_mark();
            } else if mark == b','
                && comma.is_none()
                && !(is_tuple || self.after_comment)
                && text.is_leading_comma(at)
            {
                self.repair("leading_comma", at);
                comma = Some(at);
                self.take_mark();
            } else if mark == closer {
                match comma {
                    Some(comma) => self.repair("trailing_comma", comma),
                    None if is_tuple && items.len() == 1 => return Err(Reason::NotAValue.at(start)),
                    None => {}
                }
                self.take_mark();
                break;
            } else if mark == b'}'
                && !separated
                && parent == Within::Object
                && self.depth == 2
                && text.mark(text.after_mark(at)) == closer
            {
                // No outer array could own that bracket.
                self.guess("stray_bracket", at)?;
                self.take_mark();
            } else if mark == b'}'
                && !separated
                && parent != Within::Nothing
                && only_closers(text, at)
            {
                self.guess("missing_closing_bracket", at)?;
                break;
            } else if mark == b'}' && !separated && may_end_early && member_follows(text, at) {
                self.guess("wrong_bracket", at)?;
                self.closed_array = true;
                self.take_mark();
                break;
            } else if text.is_terminator(at) {
                return Err(Reason::CutOff.at(at));
            } else {
                if let Some(comma) = comma {
                    commas.add(text, comma, at);
                }
                let item = if separated {
                    self.read_value(builder, mark, within)
                } else {
                    self.read_without_comma(builder, within, at > item_end)
                };
                match item {
                    Ok(item) => items.push(item),
                    Err(_) if may_end_early && !items.is_empty() && text.starts_member(at) => {
                        self.close_before_member(comma.unwrap_or(item_end))?;
                        break;
                    }
                    Err(refusal) => return Err(refusal),
                }
                if mark.is_ascii_alphanumeric() || mark == b'-' {
                    self.read_plain_items(builder, &mut items, &mut commas)?;
                }
                comma = Some(self.at).filter(|&at| text.byte(at) == b',');
                self.at += usize::from(comma.is_some());
            }
        }
        if let Some(comma) = commas.doubtful().filter(|_| self.options.exact) {
            self.note_comma_in_number(comma);
        }
        self.depth -= 1;
        builder.array(items.into_iter())
    }

    /// A shortcut for the numbers and keywords that follow an item. It stops after an item.
    #[inline(never)]
    fn read_plain_items<B: Builder>(
        &mut self,
        builder: &mut B,
        items: &mut Items<B::Value>,
        commas: &mut Commas,
    ) -> Result<()> {
        let (text, mut comma) = (self.text, self.at);
        while text.byte(comma) == b',' {
            let at = text.after_plain_blanks(comma + 1 + usize::from(text.byte(comma + 1) == b' '));
            self.at = at;
            let item = match text.byte(at) {
                b'-' | b'0'..=b'9' => match self.read_plain_number(Within::Array) {
                    Some(number) => builder.scalar(number)?,
                    None => break,
                },
                _ => match self.read_plain_keyword() {
                    Some(keyword) => builder.scalar(keyword)?,
                    None => break,
                },
            };
            items.push(item);
            commas.add(text, comma, at);
            comma = self.at;
        }
        self.at = comma;
        Ok(())
    }

    /// `{"tags": ["a", "b", "text": "x"}`: goes back to the end of the last item.
    #[cold]
    fn close_before_member(&mut self, end: usize) -> Result<()> {
        while self.repairs.last().is_some_and(|repair| repair.at >= end) {
            self.repairs.pop();
        }
        (self.at, self.closed_array) = (end, true);
        self.guess("missing_closing_bracket", end)
    }

    /// Not in `("a" "b")`, which Python joins, nor in `[1 500]`, `[[1][0]]` or `["a" b]`.
    #[cold]
    fn read_without_comma<B: Builder>(
        &mut self,
        builder: &mut B,
        within: Within,
        spaced: bool,
    ) -> Result<B::Value> {
        let (text, at) = (self.text, self.at);
        let thousands = matches!(text.slice(0, at), [.., b'0'..=b'9', b' '])
            && text.run_end(at, |byte| byte.is_ascii_digit()) == at + 3;
        if within == Within::Tuple || !(spaced || text.byte(at) == b'{') || thousands {
            return Err(Reason::ExpectedComma.at(at));
        }
        self.repair("missing_comma", at);
        if b"{[(".contains(&text.mark(at)) || text.starts_string(at) {
            return self.read_value(builder, text.mark(at), within);
        }
        match self.read_scalar(within)? {
            Scalar::String(_) => Err(Reason::ExpectedComma.at(at)),
            scalar => self.build_scalar(builder, scalar, at),
        }
    }

    fn read_call<B: Builder>(&mut self, builder: &mut B) -> Result<B::Value> {
        let text = self.text;
        if text.byte(self.at) != b'(' {
            return Err(self.refusal(Reason::NotAValue, self.at));
        }
        let first = text.after_blanks(self.at + 1);
        let first = first + if text.has(first, "**{") { 2 } else { 0 };
        if text.byte(first) != b'{' {
            self.in_call = true;
            return self.read_members(builder, Within::Nothing, Within::Call);
        }
        self.at = first;
        let arguments = self.read_members(builder, Within::Call, Within::Object)?;
        if self.skip_blanks_and_comments() != b')' {
            return Err(self.refusal(Reason::Positional, self.at));
        }
        self.at += 1;
        Ok(arguments)
    }
}

/// After `[1, 2}`, more members could belong to either of two objects.
fn only_closers(text: Text, mut at: usize) -> bool {
    while text.mark(at) == b'}' {
        at = text.after_mark(at);
    }
    !b",\"".contains(&text.mark(at))
}

/// `["a"}, "b": 2}`. If the brace closes an object after all, one is missing at the end.
fn member_follows(text: Text, brace: usize) -> bool {
    let comma = text.after_mark(brace);
    text.mark(comma) == b',' && text.starts_member(text.after_mark(comma))
}
