//! UTF-8 that may hold lone surrogates, with accessors that can't go out of bounds.

use memchr::memmem;
use wide::u8x16;

const CHUNK: usize = 16;
/// In unquoted text these may be meant as syntax, so they are not taken for content.
const UNREAD_MARKS: [&str; 12] = [
    "«", "»", "「", "」", "『", "』", "‚", "＇", "（", "）", "；", "＝",
];

#[derive(Clone, Copy)]
pub struct Text<'a>(pub &'a [u8]);

impl<'a> Text<'a> {
    #[inline]
    pub fn len(self) -> usize {
        self.0.len()
    }

    #[inline]
    pub fn get(self, at: usize) -> Option<u8> {
        self.0.get(at).copied()
    }

    /// Zero past the end, which like a real NUL has no meaning in the grammar.
    #[inline]
    pub fn byte(self, at: usize) -> u8 {
        self.get(at).unwrap_or(0)
    }

    #[inline]
    pub fn before(self, at: usize) -> u8 {
        self.byte(at.wrapping_sub(1))
    }

    #[inline]
    pub fn rest(self, at: usize) -> &'a [u8] {
        self.0.get(at..).unwrap_or_default()
    }

    #[inline]
    pub fn slice(self, start: usize, end: usize) -> &'a [u8] {
        self.0.get(start..end).unwrap_or_default()
    }

    #[inline]
    pub fn has(self, at: usize, token: &str) -> bool {
        self.rest(at).starts_with(token.as_bytes())
    }

    pub fn has_any(self, at: usize, tokens: &[&str]) -> bool {
        tokens.iter().any(|token| self.has(at, token))
    }

    pub fn has_before(self, end: usize, token: &str) -> bool {
        self.slice(0, end).ends_with(token.as_bytes())
    }

    pub fn find(self, from: usize, token: impl AsRef<[u8]>) -> Option<usize> {
        memmem::find(self.rest(from), token.as_ref()).map(|found| from + found)
    }

    pub fn contains(self, token: &str) -> bool {
        self.find(0, token).is_some()
    }

    pub fn is_among_or_end(self, at: usize, bytes: &[u8]) -> bool {
        self.get(at).is_none_or(|byte| bytes.contains(&byte))
    }

    #[inline]
    pub fn is_between_digits(self, at: usize) -> bool {
        self.before(at).is_ascii_digit() && self.byte(at + 1).is_ascii_digit()
    }

    /// Whether nothing is left but, perhaps, half an escape.
    pub fn ends_at(self, at: usize) -> bool {
        matches!(self.rest(at), [] | [b'\\'])
    }

    /// The number of bytes in the character at `at`.
    #[inline]
    pub fn width(self, at: usize) -> usize {
        self.byte(at).leading_ones().max(1) as usize
    }

    #[inline(always)]
    pub fn hex(self, at: usize, digits: usize) -> Option<u32> {
        // Any other byte sets the high bits, so one test at the end does for all.
        const VALUES: [i8; 256] = {
            let (mut table, mut value) = ([-1; 256], 0);
            while value < 16 {
                let digit = b"0123456789abcdef"[value as usize];
                table[digit as usize] = value;
                table[digit.to_ascii_uppercase() as usize] = value;
                value += 1;
            }
            table
        };
        let digits = self.0.get(at..at + digits)?.iter();
        let value = digits.fold(0, |value, &digit| {
            value << 4 | i64::from(VALUES[usize::from(digit)])
        });
        u32::try_from(value).ok()
    }

    #[inline]
    pub fn run_end(self, mut at: usize, belongs: impl Fn(u8) -> bool) -> usize {
        while self.get(at).is_some_and(&belongs) {
            at += 1;
        }
        at
    }

    pub fn run_start(self, mut end: usize, belongs: impl Fn(u8) -> bool) -> usize {
        while end > 0 && belongs(self.before(end)) {
            end -= 1;
        }
        end
    }

    /// The first `quote`, backslash or control character.
    #[inline(always)]
    pub fn plain_run_end(self, mut at: usize, quote: u8) -> usize {
        while let Some(chunk) = self.rest(at).first_chunk() {
            match plain_length(chunk, quote) {
                CHUNK => at += CHUNK,
                length => return at + length,
            }
        }
        self.run_end(at, |byte| byte != quote && byte != b'\\' && byte >= 0x20)
    }

    /// `plain_run_end`, which also appends the run to `out`.
    #[inline(always)]
    pub fn copy_plain_run(self, mut at: usize, quote: u8, out: &mut Vec<u8>) -> usize {
        while let Some(chunk) = self.rest(at).first_chunk() {
            // A copy of fixed size, trimmed afterwards, is much cheaper than one of any size.
            let (filled, length) = (out.len(), plain_length(chunk, quote));
            out.extend_from_slice(chunk);
            if length < CHUNK {
                out.truncate(filled + length);
                return at + length;
            }
            at += CHUNK;
        }
        let end = self.plain_run_end(at, quote);
        out.extend_from_slice(self.slice(at, end));
        end
    }

    /// The byte at `at`, full-width punctuation as ASCII.
    #[inline]
    pub fn mark(self, at: usize) -> u8 {
        match self.byte(at) {
            0xEF => self.full_width_mark(at),
            byte => byte,
        }
    }

    #[cold]
    fn full_width_mark(self, at: usize) -> u8 {
        let mut marks = ["，", "：", "｛", "｝", "［", "］"]
            .into_iter()
            .zip(b",:{}[]");
        marks
            .find(|(wide, _)| self.has(at, wide))
            .map_or(0xEF, |(_, &ascii)| ascii)
    }

    /// The mark whose character ends at `end`.
    pub fn mark_before(self, end: usize) -> u8 {
        self.mark(
            self.run_start(end, |byte| byte & 0xC0 == 0x80)
                .wrapping_sub(1),
        )
    }

    /// The offset after the character at `at` and the blanks that follow it.
    #[inline]
    pub fn after_mark(self, at: usize) -> usize {
        self.after_blanks(at + self.width(at))
    }

    /// A character beyond ASCII that is not a blank, a quote or a punctuation mark of the grammar.
    pub fn is_foreign(self, at: usize) -> bool {
        self.mark(at) >= 0x80
            && !self.is_odd_blank(at)
            && self.opening_quote(at).is_none()
            && !self.has_any(at, &UNREAD_MARKS)
    }

    fn is_odd_blank(self, at: usize) -> bool {
        matches!(
            self.rest(at),
            [0x0B | 0x0C, ..]
                | [0xC2, 0xA0, ..] // U+00A0
                | [0xE1, 0x9A, 0x80, ..] // U+1680
                | [0xE2, 0x80, 0x80..=0x8D | 0xA8 | 0xA9 | 0xAF, ..] // U+2000-D, 2028-9, 202F
                | [0xE2, 0x81, 0x9F | 0xA0, ..] // U+205F, U+2060
                | [0xE3, 0x80, 0x80, ..] // U+3000
                | [0xEF, 0xBB, 0xBF, ..] // U+FEFF
        )
    }

    #[inline]
    pub fn after_plain_blanks(self, at: usize) -> usize {
        self.run_end(at, is_plain_blank)
    }

    #[inline]
    pub fn after_blanks(self, at: usize) -> usize {
        let at = self.after_plain_blanks(at);
        match self.byte(at) {
            0x0B | 0x0C | b'\\' | 0x80.. => self.after_odd_blanks(at),
            _ => at,
        }
    }

    #[cold]
    fn after_odd_blanks(self, mut at: usize) -> usize {
        loop {
            at += match self.rest(at) {
                [b'\\', b'n' | b'r' | b't', ..] => 2,
                _ if self.is_odd_blank(at) => self.width(at),
                _ => return at,
            };
            at = self.after_plain_blanks(at);
        }
    }

    pub fn before_blanks(self, at: usize) -> usize {
        self.run_start(at, is_plain_blank)
    }
}

#[inline]
fn is_plain_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

#[inline(always)]
fn plain_length(chunk: &[u8; CHUNK], quote: u8) -> usize {
    let bytes = u8x16::new(*chunk);
    let stops = bytes.cmp_eq(u8x16::splat(quote))
        | bytes.cmp_eq(u8x16::splat(b'\\'))
        | bytes.cmp_eq(bytes.min(u8x16::splat(0x1F)));
    (stops.move_mask() | 1 << CHUNK).trailing_zeros() as usize
}
