//! Follows one object or array through a text that arrives in pieces, reading each byte once.
//!
//! It reads JSON with single quotes, bare keys, raw line breaks, Python's keywords and trailing
//! commas, and stops at anything else. It never looks ahead, so where the text is split can't
//! matter. The twin is `python/toolmend/_fallback/stream.py`.

use crate::parse::{MAX_DIGITS, Scalar};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Container {
    Object,
    Array,
}

/// Takes each part of the value once that part is complete.
pub trait Sink {
    type Error;

    fn open(&mut self, container: Container);
    fn key(&mut self, key: &[u8]) -> Result<(), Self::Error>;
    fn scalar(&mut self, scalar: Scalar) -> Result<(), Self::Error>;
    fn close(&mut self) -> Result<(), Self::Error>;
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    BeforeValue,
    BeforeKey,
    BareKey,
    AfterKey,
    /// In a number or keyword, which counts only once a comma or a bracket shows that it is whole.
    Word,
    AfterWord,
    AfterValue,
    String,
    Escape,
    /// In `\uXXXX`.
    Hex {
        digits: u8,
        code: u32,
    },
    Stopped,
}

pub struct Follower {
    state: State,
    containers: Vec<Container>,
    max_depth: usize,
    /// The word, or the decoded string, that is being read. UTF-8 that may hold lone surrogates.
    token: Vec<u8>,
    quote: u8,
    in_key: bool,
    /// An escaped high surrogate, held back since the next escape may be its other half.
    high: Option<u32>,
    growth: usize,
}

impl Follower {
    pub fn new(max_depth: usize) -> Self {
        Self {
            state: State::BeforeValue,
            containers: Vec::new(),
            max_depth,
            token: Vec::new(),
            quote: 0,
            in_key: false,
            high: None,
            growth: 0,
        }
    }

    pub fn depth(&self) -> usize {
        self.containers.len()
    }

    /// A count that rises whenever there is more of the value to show.
    pub fn growth(&self) -> usize {
        self.growth
    }

    /// What there is of a string value that has not closed.
    pub fn open_string(&self) -> Option<&[u8]> {
        (self.quote != 0 && !self.in_key).then_some(&self.token)
    }

    /// Reads on. Once the value has ended or can't be followed, gives the first unread offset.
    pub fn feed<S: Sink>(&mut self, text: &[u8], sink: &mut S) -> Result<Option<usize>, S::Error> {
        let mut at = 0;
        while at < text.len() && self.state != State::Stopped {
            at += self.step(&text[at..], sink).inspect_err(|_| {
                self.stop();
            })?;
        }
        Ok((self.state == State::Stopped).then_some(at))
    }

    /// Reads the start of `rest`, and gives the number of bytes that it took.
    #[inline(always)]
    fn step<S: Sink>(&mut self, rest: &[u8], sink: &mut S) -> Result<usize, S::Error> {
        use State::*;
        let byte = rest[0];
        let innermost = self.containers.last().copied();
        let closes = |container, closer| innermost == Some(container) && byte == closer;
        Ok(match (self.state, byte) {
            (String, _) => return self.read_string(rest, sink),
            (Escape, _) => self.read_escape(byte),
            (Hex { digits, code }, _) => self.read_hex(byte, digits, code),
            (Word | BareKey, _) => return self.read_word(rest, sink),
            (_, b' ' | b'\t' | b'\n' | b'\r') => 1,
            (BeforeValue, b'{') => self.open(Container::Object, BeforeKey, sink),
            (BeforeValue, b'[') => self.open(Container::Array, BeforeValue, sink),
            _ if innermost.is_none() => self.stop(),
            (BeforeValue | BeforeKey, b'"' | b'\'') => {
                (self.quote, self.in_key) = (byte, self.state == BeforeKey);
                self.growth += usize::from(!self.in_key);
                self.enter(String, 1)
            }
            (BeforeValue, _) if in_word(byte) => self.enter(Word, 0),
            (BeforeKey, b'A'..=b'Z' | b'a'..=b'z' | b'_') => self.enter(BareKey, 0),
            (AfterKey, b':') => self.enter(BeforeValue, 1),
            (AfterWord, b',' | b'}' | b']') => match word_value(&self.token) {
                Some(scalar) => {
                    sink.scalar(scalar)?;
                    self.token.clear();
                    self.growth += 1;
                    self.enter(AfterValue, 0)
                }
                None => self.stop(),
            },
            (AfterValue, b',') if innermost == Some(Container::Object) => self.enter(BeforeKey, 1),
            (AfterValue, b',') => self.enter(BeforeValue, 1),
            (AfterValue | BeforeKey, _) if closes(Container::Object, b'}') => self.close(sink)?,
            (AfterValue | BeforeValue, _) if closes(Container::Array, b']') => self.close(sink)?,
            _ => self.stop(),
        })
    }

    fn enter(&mut self, state: State, taken: usize) -> usize {
        self.state = state;
        taken
    }

    fn stop(&mut self) -> usize {
        self.enter(State::Stopped, 0)
    }

    fn open<S: Sink>(&mut self, container: Container, state: State, sink: &mut S) -> usize {
        if self.depth() == self.max_depth {
            return self.stop();
        }
        self.containers.push(container);
        sink.open(container);
        self.growth += 1;
        self.enter(state, 1)
    }

    fn close<S: Sink>(&mut self, sink: &mut S) -> Result<usize, S::Error> {
        sink.close()?;
        self.containers.pop();
        Ok(match self.depth() {
            0 => self.enter(State::Stopped, 1),
            _ => self.enter(State::AfterValue, 1),
        })
    }

    fn read_word<S: Sink>(&mut self, rest: &[u8], sink: &mut S) -> Result<usize, S::Error> {
        let room = MAX_DIGITS - self.token.len();
        let run = rest.iter().take(room).take_while(|&&byte| in_word(byte));
        let run = run.count();
        self.token.extend_from_slice(&rest[..run]);
        if run == rest.len() {
            return Ok(run);
        }
        if self.state == State::Word {
            return Ok(self.enter(State::AfterWord, run));
        }
        sink.key(&self.token)?;
        self.token.clear();
        Ok(self.enter(State::AfterKey, run))
    }

    #[inline(always)]
    fn read_string<S: Sink>(&mut self, rest: &[u8], sink: &mut S) -> Result<usize, S::Error> {
        if rest[0] != b'\\' {
            self.release_high();
        }
        let ends_run = |&byte: &u8| byte == self.quote || byte == b'\\';
        let run = rest.iter().position(ends_run).unwrap_or(rest.len());
        self.extend(&rest[..run]);
        let next = match rest.get(run) {
            None => return Ok(run),
            Some(b'\\') => return Ok(self.enter(State::Escape, run + 1)),
            Some(_) if self.in_key => sink.key(&self.token).map(|()| State::AfterKey),
            Some(_) => sink
                .scalar(Scalar::String(&self.token))
                .map(|()| State::AfterValue),
        }?;
        self.token.clear();
        self.quote = 0;
        Ok(self.enter(next, run + 1))
    }

    fn read_escape(&mut self, letter: u8) -> usize {
        let character = match letter {
            b'u' => return self.enter(State::Hex { digits: 0, code: 0 }, 1),
            b'"' | b'\'' | b'\\' | b'/' => letter,
            b'n' => b'\n',
            b't' => b'\t',
            b'r' => b'\r',
            b'b' => 8,
            b'f' => 12,
            _ => return self.stop(),
        };
        self.release_high();
        self.extend(&[character]);
        self.enter(State::String, 1)
    }

    fn read_hex(&mut self, byte: u8, digits: u8, code: u32) -> usize {
        let Some(digit) = char::from(byte).to_digit(16) else {
            return self.stop();
        };
        let (digits, code) = (digits + 1, code << 4 | digit);
        if digits < 4 {
            return self.enter(State::Hex { digits, code }, 1);
        }
        if let Some(high) = self.high.take_if(|_| (0xDC00..0xE000).contains(&code)) {
            self.push(0x1_0000 + ((high - 0xD800) << 10) + code - 0xDC00);
        } else {
            self.release_high();
            match code {
                0xD800..0xDC00 => self.high = Some(code),
                _ => self.push(code),
            }
        }
        self.enter(State::String, 1)
    }

    #[inline(always)]
    fn release_high(&mut self) {
        if let Some(high) = self.high.take() {
            self.push(high);
        }
    }

    fn push(&mut self, code: u32) {
        let tail = |shift: u32| 0x80 | (code >> shift & 0x3F) as u8;
        match char::from_u32(code) {
            Some(character) => self.extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
            None => self.extend(&[0xED, tail(6), tail(0)]),
        }
    }

    #[inline(always)]
    fn extend(&mut self, bytes: &[u8]) {
        self.token.extend_from_slice(bytes);
        self.growth += if self.in_key { 0 } else { bytes.len() };
    }
}

fn in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_+-.".contains(&byte)
}

fn word_value(word: &[u8]) -> Option<Scalar<'_>> {
    Some(match word {
        b"true" | b"True" => Scalar::Boolean(true),
        b"false" | b"False" => Scalar::Boolean(false),
        b"null" | b"None" => Scalar::Null,
        b"NaN" => Scalar::Float(f64::NAN),
        b"Infinity" => Scalar::Float(f64::INFINITY),
        b"-Infinity" => Scalar::Float(f64::NEG_INFINITY),
        _ => return number(word),
    })
}

/// A number as JSON writes it.
fn number(word: &[u8]) -> Option<Scalar<'_>> {
    let unsigned = word.strip_prefix(b"-").unwrap_or(word);
    let digits = unsigned.iter().take_while(|byte| byte.is_ascii_digit());
    let text = str::from_utf8(word).ok()?;
    match unsigned.split_at(digits.count()) {
        ([] | [b'0', _, ..], _) => None,
        (_, []) => Some(
            text.parse()
                .map_or(Scalar::IntegerLiteral(word), Scalar::Integer),
        ),
        // Rust's own syntax checks the rest.
        (_, [b'.', b'0'..=b'9', ..] | [b'e' | b'E', ..]) => text.parse().ok().map(Scalar::Float),
        _ => None,
    }
}
