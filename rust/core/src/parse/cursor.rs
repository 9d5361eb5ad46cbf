//! The position in a text, and the repairs made on the way to it.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::lookahead::Quote;
use super::text::Text;
use super::{MAX_DEPTH, Options, Reason, Refusal, Repair, Result};

/// The bytes at which a blank, a comment or a full-width mark may start.
const MAY_START_GAP: [bool; 256] = {
    let (mut table, mut byte) = ([true; 256], b'!');
    while byte.is_ascii() {
        table[byte as usize] = matches!(byte, b'\\' | b'/' | b'#');
        byte += 1;
    }
    table
};

pub struct Cursor<'a> {
    pub text: Text<'a>,
    pub options: Options,
    pub at: usize,
    pub repairs: Vec<Repair>,
    /// The content of the last string that had escapes.
    pub decoded: Vec<u8>,
    /// Those of its escapes that could be doubtful.
    pub suspect_escapes: Vec<usize>,
    pub depth: usize,
    pub in_call: bool,
    /// Of the call or the pairs being read.
    pub argument_names: Option<BTreeSet<Cow<'a, [u8]>>>,
    pub after_comment: bool,
    /// A comment stands for values, or an argument stands outside the object.
    pub lacks_values: bool,
    /// Of the last key.
    pub key_quote: Option<Quote>,
    pub has_bare_text: bool,
    pub has_spaced_key: bool,
    /// Whether an array was closed because members followed.
    pub closed_array: bool,
    pub guessed_at: Option<usize>,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a [u8], options: Options) -> Self {
        Self {
            text: Text(text),
            options,
            at: 0,
            repairs: Vec::new(),
            decoded: Vec::new(),
            suspect_escapes: Vec::new(),
            depth: 0,
            in_call: false,
            argument_names: None,
            after_comment: false,
            lacks_values: false,
            key_quote: None,
            has_bare_text: false,
            has_spaced_key: false,
            closed_array: false,
            guessed_at: None,
        }
    }

    #[inline]
    pub fn repair(&mut self, name: &'static str, at: usize) {
        if self.options.list_repairs {
            self.repairs.push(Repair { name, at });
        }
    }

    /// A repair that moves a boundary. Two in one value could be placed in several ways,
    /// and in a text that was cut off the real boundary may be in the lost part.
    pub fn guess(&mut self, name: &'static str, at: usize) -> Result<()> {
        if self.options.cut_off {
            return Err(Reason::CutOff.at(self.text.len()));
        }
        match self.guessed_at.replace(at) {
            None => self.repair(name, at),
            Some(earlier) if earlier != at => return Err(self.refusal(Reason::Unbalanced, at)),
            Some(_) => {}
        }
        Ok(())
    }

    /// Whatever is expected at the end of the text was cut off.
    pub fn refusal(&self, reason: Reason, at: usize) -> Refusal {
        if at >= self.text.len() {
            Reason::CutOff
        } else {
            reason
        }
        .at(at)
    }

    #[inline]
    pub fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth <= MAX_DEPTH {
            return Ok(());
        }
        let closes = memchr::memchr2(b'}', b']', self.text.rest(self.at)).is_some();
        Err(if closes {
            Reason::TooDeep
        } else {
            Reason::CutOff
        }
        .at(self.at))
    }

    #[inline]
    pub fn take_mark(&mut self) {
        if self.text.byte(self.at) == 0xEF {
            self.repair("full_width_punctuation", self.at);
            self.at += 2;
        }
        self.at += 1;
    }

    /// Returns the mark at which it stops.
    #[inline(always)]
    pub fn skip_blanks_and_comments(&mut self) -> u8 {
        self.after_comment = false;
        self.at += usize::from(self.text.byte(self.at) == b' ');
        match self.text.byte(self.at) {
            byte if !MAY_START_GAP[usize::from(byte)] => byte,
            _ => self.skip_gap(),
        }
    }

    #[inline(never)]
    fn skip_gap(&mut self) -> u8 {
        let text = self.text;
        self.at = text.after_plain_blanks(self.at);
        if !MAY_START_GAP[usize::from(text.byte(self.at))] {
            return text.byte(self.at);
        }
        loop {
            let start = text.after_plain_blanks(self.at);
            self.at = text.after_blanks(start);
            if self.at > start {
                let escaped = text.byte(start) == b'\\';
                self.repair(
                    if escaped {
                        "escaped_whitespace"
                    } else {
                        "odd_whitespace"
                    },
                    start,
                );
            }
            if !text.is_comment(self.at) {
                return text.mark(self.at);
            }
            self.repair("comment", self.at);
            self.after_comment = true;
            self.at = if text.has(self.at, "/*") {
                text.find(self.at + 2, "*/")
                    .map_or(text.len(), |close| close + 2)
            } else {
                (self.at..text.len())
                    .find(|&at| is_line_break(text, at))
                    .unwrap_or(text.len())
            };
        }
    }
}

pub fn is_line_break(text: Text, at: usize) -> bool {
    matches!(
        text.rest(at),
        [b'\r' | b'\n', ..] | [0xE2, 0x80, 0xA8 | 0xA9, ..]
    )
}
