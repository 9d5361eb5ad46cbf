//! What each backslash in a string means.
//!
//! Where every escape is one of JSON, JSON5 or Python, each means what it does there. One unknown
//! escape shows that the writer did not double backslashes, so `\t` may be part of `\theta` or
//! `C:\temp`: the shape of the string decides, or it is refused.

use super::cursor::{Cursor, is_line_break};
use super::doubtful::{has_doubtful_escape, is_latex_command};
use super::paths::{Path, could_end_before, find_paths, is_word};
use super::text::Text;
use super::{Reason, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    Character(u32),
    /// A backslash before a line break joins the lines.
    Nothing,
    /// The escape stands for itself.
    Unknown,
}

#[derive(Clone, Copy)]
pub struct Escape {
    pub at: usize,
    pub end: usize,
    /// What follows the backslash.
    pub letter: u8,
    pub meaning: Meaning,
}

impl Escape {
    #[inline]
    pub fn read(text: Text, at: usize) -> Self {
        let letter = text.byte(at + 1);
        let simple = |byte: u8| Some((2, u32::from(byte)));
        let following = text.byte(at + 2);
        let character = match letter {
            b'"' | b'\'' | b'\\' | b'/' => simple(letter),
            b'n' => simple(b'\n'),
            b't' => simple(b'\t'),
            b'r' => simple(b'\r'),
            b'b' => simple(8),
            b'f' => simple(12),
            b'u' => unicode_escape(text, at),
            b'x' => text.hex(at + 2, 2).map(|code| (4, code)),
            b'U' => text
                .hex(at + 2, 8)
                .filter(|&code| code <= 0x10_FFFF)
                .map(|code| (10, code)),
            b'0' if !following.is_ascii_digit() => simple(0),
            b'v' if !following.is_ascii_digit() && !starts_two_letters(text, at + 2) => simple(11),
            _ => None,
        };
        let (width, meaning) = match character {
            Some((width, code)) => (width, Meaning::Character(code)),
            None if text.has(at + 1, "\r\n") => (3, Meaning::Nothing),
            None if is_line_break(text, at + 1) => (1 + text.width(at + 1), Meaning::Nothing),
            None => (2.min(text.len() - at), Meaning::Unknown),
        };
        Self {
            at,
            end: at + width,
            letter,
            meaning,
        }
    }

    #[inline]
    pub fn is_json(self) -> bool {
        matches!(
            self.letter,
            b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' | b'u'
        ) && self.is_known()
    }

    fn is_known(self) -> bool {
        self.meaning != Meaning::Unknown
    }

    /// One that no serialiser writes, and so may be a folder: `D:\x64\v`.
    fn is_unlikely(self) -> bool {
        matches!(
            (self.letter, self.meaning),
            (b'0' | b'v', _) | (b'x', Meaning::Character(0x20..0x7F))
        )
    }
}

fn starts_two_letters(text: Text, at: usize) -> bool {
    text.byte(at).is_ascii_alphabetic() && text.byte(at + 1).is_ascii_alphabetic()
}

#[inline(always)]
pub fn unicode_escape(text: Text, at: usize) -> Option<(usize, u32)> {
    let code = text.hex(at + 2, 4)?;
    if (0xD800..0xDC00).contains(&code)
        && text.has(at + 6, "\\u")
        && let Some(low @ 0xDC00..0xE000) = text.hex(at + 8, 4)
    {
        return Some((12, 0x1_0000 + ((code - 0xD800) << 10) + low - 0xDC00));
    }
    Some((6, code))
}

/// Decodes the run of `\u` escapes at `at` that take three bytes each, as most scripts of Asia do.
#[inline(never)]
pub fn push_wide_run(text: Text, mut at: usize, out: &mut Vec<u8>) -> usize {
    const BATCH: usize = 32;
    // Filling an array spares a check of the vector's capacity for each character.
    let mut batch = [0; BATCH * 3 + 1];
    loop {
        let mut count = 0;
        for escape in text.rest(at).chunks_exact(6).take(BATCH) {
            let code = Text(escape)
                .hex(2, 4)
                .filter(|_| escape.starts_with(b"\\u"));
            let Some(code @ (0x800..0xD800 | 0xE000..)) = code else {
                break;
            };
            let bytes = 0x80_80E0 | code >> 12 | (code << 2 & 0x3F00) | (code << 16 & 0x3F_0000);
            batch[count * 3..][..4].copy_from_slice(&bytes.to_le_bytes());
            count += 1;
        }
        out.extend_from_slice(&batch[..count * 3]);
        at += count * 6;
        if count < BATCH {
            return at;
        }
    }
}

/// Appends UTF-8, encoding a lone surrogate like any other code point.
#[inline(always)]
pub fn push_character(out: &mut Vec<u8>, code: u32) {
    let tail = |shift: u32| 0x80 | (code >> shift & 0x3F) as u8;
    match code {
        0..0x80 => out.push(code as u8),
        0x80..0x800 => out.extend(&[0xC0 | (code >> 6) as u8, tail(0)]),
        0x800..0x1_0000 => out.extend(&[0xE0 | (code >> 12) as u8, tail(6), tail(0)]),
        _ => out.extend(&[0xF0 | (code >> 18) as u8, tail(12), tail(6), tail(0)]),
    }
}

pub fn escapes(content: Text) -> impl Iterator<Item = Escape> {
    let after = move |from| {
        memchr::memchr(b'\\', content.rest(from)).map(|found| Escape::read(content, from + found))
    };
    std::iter::successors(after(0), move |escape| after(escape.end))
}

/// Whether a `quote` that needs no backslash has one that belongs to the content, as in
/// `print('it\'s')` and `tr -d \'`. A writer who escapes needlessly does so to both quotes of a pair.
pub fn escapes_inner_quote(content: Text, quote: u8) -> bool {
    let (mut escaped, mut bare, mut open) = (false, false, false);
    for at in memchr::memchr_iter(quote, content.0) {
        let backslashes = at - content.run_start(at, |byte| byte == b'\\');
        let has_backslash = backslashes % 2 == 1;
        let word_end = at - usize::from(has_backslash);
        let after_word = is_word(content.before(word_end));
        if has_backslash && is_accent(content, word_end) {
            return true;
        }
        escaped |= has_backslash;
        if !(quote == b'\'' && after_word && is_word(content.byte(at + 1))) {
            bare |= !has_backslash;
            open ^= open || !after_word;
        }
    }
    escaped && (bare || open)
}

/// `caf\'e` in LaTeX, but not `l\'eau` or `qu\'il`.
fn is_accent(content: Text, at: usize) -> bool {
    let word = content.slice(content.run_start(at, |byte| byte.is_ascii_alphabetic()), at);
    word.len() > 2 && !word.ends_with(b"qu") && b"aeiou".contains(&content.byte(at + 2))
}

/// Replaces each escape by the meaning that `choose` gives it, unless it gives none.
fn rewrite(content: Text, mut choose: impl FnMut(Escape) -> Option<Meaning>) -> Option<Vec<u8>> {
    let (mut out, mut done) = (Vec::with_capacity(content.len()), 0);
    for escape in escapes(content) {
        out.extend_from_slice(content.slice(done, escape.at));
        match choose(escape)? {
            Meaning::Character(code) => push_character(&mut out, code),
            Meaning::Nothing => {}
            Meaning::Unknown => out.extend_from_slice(content.slice(escape.at, escape.end)),
        }
        done = escape.end;
    }
    out.extend_from_slice(content.rest(done));
    Some(out)
}

impl Cursor<'_> {
    /// The value of a string's content. Repairs and refusals are reported at `offset`.
    pub fn decode(&mut self, content: &[u8], offset: usize) -> Result<Vec<u8>> {
        let content = Text(content);
        let (mut known, mut unlikely, mut json) = (true, false, true);
        // Neither JSON nor `repr` writes `\0`; shell commands and patterns do.
        let mut has_nul = false;
        for escape in escapes(content) {
            has_nul |= escape.letter == b'0';
            known &= escape.is_known();
            unlikely |= escape.is_unlikely();
            json &= escape.is_json();
        }
        let paths = if !known || unlikely {
            find_paths(content)
        } else {
            Vec::new()
        };
        let value = if known && !paths.iter().any(|path| path.anchored) {
            if has_nul {
                return Err(Reason::AmbiguousBackslash.at(offset));
            }
            if !json {
                self.repair("non_json_escape", offset);
            }
            if self.options.exact && has_doubtful_escape(content, escapes(content).map(|e| e.at)) {
                self.repair("doubtful_escape", offset);
            }
            rewrite(content, |escape| Some(escape.meaning))
        } else {
            self.repair(
                if paths.is_empty() {
                    "unknown_escape"
                } else {
                    "windows_path"
                },
                offset,
            );
            Undoubled::new(content).decode(&paths)
        };
        value.ok_or(Reason::AmbiguousBackslash.at(offset))
    }
}

/// A string whose backslashes were not all doubled. Methods give `None` where it is ambiguous.
struct Undoubled<'a> {
    content: Text<'a>,
    has_command: bool,
    has_class: bool,
    has_folder: bool,
    one_word: bool,
    has_dollar: bool,
    has_raw_newline: bool,
    in_math: bool,
    path_is_doubled: bool,
    kept_newline: bool,
    made_newline: bool,
}

impl<'a> Undoubled<'a> {
    fn new(content: Text<'a>) -> Self {
        let (mut has_command, mut has_class, mut has_folder) = (false, false, false);
        for Escape { at, letter, .. } in
            escapes(content).filter(|e| !e.is_known() || e.letter == b'f')
        {
            let after = content.byte(at + 2);
            let starts_command = letter.is_ascii_lowercase() && !b"bnrt".contains(&letter);
            has_command |= starts_command && after.is_ascii_lowercase();
            has_class |=
                letter == b'.' || (b"dwsDWS".contains(&letter) && !after.is_ascii_alphabetic());
            has_folder |= is_word(content.before(at)) && is_word(letter);
        }
        Self {
            content,
            has_command,
            has_class,
            has_folder,
            one_word: !content.contains(" "),
            has_dollar: content.contains("$"),
            has_raw_newline: content.contains("\n"),
            in_math: false,
            path_is_doubled: false,
            kept_newline: false,
            made_newline: false,
        }
    }

    fn decode(mut self, mut paths: &[Path]) -> Option<Vec<u8>> {
        let (content, mut done) = (self.content, 0);
        let value = rewrite(content, |escape| {
            let between = content.slice(done, escape.at).chunk_by(|a, b| a == b);
            self.in_math ^= between.filter(|run| run[0] == b'$').count() % 2 == 1;
            done = escape.end;
            while paths.first().is_some_and(|path| path.end <= escape.at) {
                paths = &paths[1..];
                self.path_is_doubled = false;
            }
            match paths.first() {
                Some(&path) if path.start <= escape.at => self.in_path(escape, path),
                _ => self.in_text(escape),
            }
        });
        // `\n` can't well be a line break in one place and a letter of a name in another.
        value.filter(|_| !(self.kept_newline && self.made_newline))
    }

    fn in_path(&mut self, escape: Escape, path: Path) -> Option<Meaning> {
        match escape.letter {
            b'"' => Some(escape.meaning),
            b'\\' if escape.at > path.start || self.content.before(escape.at) == b':' => {
                self.path_is_doubled = true;
                Some(escape.meaning)
            }
            b'\'' | b'/' => None,
            _ if self.path_is_doubled && escape.is_known() => None,
            b'n' if !path.anchored || could_end_before(self.content, escape.at) => None,
            letter => {
                self.kept_newline |= letter == b'n';
                Some(Meaning::Unknown)
            }
        }
    }

    fn in_text(&mut self, escape: Escape) -> Option<Meaning> {
        let content = self.content;
        if !escape.is_known() {
            if b"([)]".contains(&escape.letter) {
                self.in_math = b"([".contains(&escape.letter);
            }
            let octal_or_named = match content.rest(escape.at + 1) {
                [b'0'..=b'3', b'0'..=b'7', b'0'..=b'7', ..] => {
                    !content.byte(escape.at + 4).is_ascii_digit()
                }
                rest => rest.starts_with(b"N{"),
            };
            return (!octal_or_named).then_some(Meaning::Unknown);
        }
        match escape.letter {
            b'n' | b'r' | b't' => self.control(escape),
            b'b' | b'f' | b'v' | b'0' => Some(Meaning::Unknown),
            b'x' if self.has_class => Some(Meaning::Unknown),
            b'x' if self.has_folder => None,
            b'/' => None,
            // A row break in LaTeX, or a literal backslash in a pattern, is two as written.
            b'\\' if content.is_among_or_end(escape.end, b" \n\\") => {
                (!self.has_command && !self.has_class).then_some(escape.meaning)
            }
            _ => Some(escape.meaning).filter(|&meaning| meaning != Meaning::Nothing),
        }
    }

    fn control(&mut self, escape: Escape) -> Option<Meaning> {
        let (content, at) = (self.content, escape.at);
        let word = content.slice(at + 1, content.run_end(at + 1, |b| b.is_ascii_alphabetic()));
        let (after, is_newline) = (content.byte(escape.end), escape.letter == b'n');
        let formula = self.in_math || (self.has_command && !self.has_dollar);
        if is_latex_command(word) {
            self.kept_newline |= is_newline && word.len() == 2;
            return formula.then_some(Meaning::Unknown);
        }
        if self.one_word && self.has_class {
            return (word.len() <= 2).then_some(Meaning::Unknown);
        }
        let opens_display = is_newline && content.has_before(at, "$$");
        let may_be_command = self.has_command && formula && !opens_display;
        let may_be_folder = self.has_folder && is_word(content.before(at));
        self.made_newline |= is_newline;
        let ambiguous = (self.one_word && is_word(after))
            || (after.is_ascii_lowercase() && (may_be_command || may_be_folder))
            || (is_newline && self.has_raw_newline);
        (!ambiguous).then_some(escape.meaning)
    }
}
