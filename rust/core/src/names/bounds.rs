//! Cheap upper bounds on the number of characters that two keys match.
//!
//! They compare characters by class. Sharing a class can only add matches, so each stays a bound.
//! The loops over a block have a fixed width, so the compiler turns them into vector code.

use super::ratio::{WORD, matched_in_rows, ratio, similarity};
use super::snake::snake_case;

/// How many keys a block compares at once.
pub const LANES: usize = 64;
/// Scores are compared with blocks in steps of one over this.
pub const SCALE: u16 = 256;

const CLASSES: usize = 64;
/// The class that fills a key out to `WORD`, and matches nothing.
const PADDING: u8 = CLASSES as u8 - 1;

/// A key as a row of character classes.
#[derive(Clone)]
pub struct Key {
    classes: [u8; WORD],
    len: u8,
    /// The key's characters, where its classes don't tell them.
    spelling: Option<Box<[char]>>,
}

const PLAIN: &[u8] = b"abcdefghijklmnopqrstuvwxyz0123456789_";

/// The class of each byte of `PLAIN`, and `PADDING` for the others.
const PLAIN_CLASSES: [u8; 256] = {
    let mut table = [PADDING; 256];
    let mut class = 0;
    while class < PLAIN.len() {
        table[PLAIN[class] as usize] = class as u8;
        class += 1;
    }
    table
};

fn plain_class(letter: char) -> Option<u8> {
    let class = *PLAIN_CLASSES.get(letter as usize)?;
    (class != PADDING).then_some(class)
}

impl Key {
    /// `None` if the text has more than 64 characters.
    pub fn new(text: &str) -> Option<Self> {
        let (mut classes, mut len, mut plain) = ([PADDING; WORD], 0, true);
        for letter in text.chars() {
            *classes.get_mut(len)? = plain_class(letter).unwrap_or_else(|| {
                plain = false;
                (u32::from(letter) % u32::from(PADDING)) as u8
            });
            len += 1;
        }
        let spelling = (!plain).then(|| text.chars().collect());
        Some(Self {
            classes,
            len: len as u8,
            spelling,
        })
    }

    /// The key of a name's snake case.
    pub fn of_name(name: &str) -> Option<Self> {
        Self::if_snake_case(name.as_bytes()).or_else(|| Self::new(&snake_case(name)))
    }

    /// Most names are plain snake case already, which one pass without branches shows.
    fn if_snake_case(name: &[u8]) -> Option<Self> {
        if name.len() > WORD || !name.first()?.is_ascii_lowercase() {
            return None;
        }
        let (mut classes, mut other, mut underscores) = ([PADDING; WORD], false, 0_u64);
        for (class, &byte) in classes.iter_mut().zip(name) {
            *class = PLAIN_CLASSES[usize::from(byte)];
            other |= *class == PADDING;
            underscores = underscores << 1 | u64::from(byte == b'_');
        }
        let doubled_or_last = underscores & (underscores << 1 | 1) != 0;
        (!other && !doubled_or_last).then_some(Self {
            classes,
            len: name.len() as u8,
            spelling: None,
        })
    }

    pub(super) fn len(&self) -> usize {
        self.len.into()
    }

    fn classes(&self) -> &[u8] {
        &self.classes[..self.len()]
    }

    fn chars(&self) -> Box<[char]> {
        let plain = self
            .classes()
            .iter()
            .map(|&class| char::from(PLAIN[usize::from(class)]));
        self.spelling.clone().unwrap_or_else(|| plain.collect())
    }
}

/// The histograms of `LANES` keys, stored by class so that one instruction reads many keys.
#[repr(align(64))]
pub struct Block {
    counts: [[u8; LANES]; CLASSES],
    lengths: [u8; LANES],
}

impl Block {
    pub fn new(keys: &[Key]) -> Self {
        let mut block = Self {
            counts: [[0; LANES]; CLASSES],
            lengths: [0; LANES],
        };
        for (lane, key) in keys.iter().enumerate() {
            block.lengths[lane] = key.len;
            for &class in key.classes() {
                block.counts[usize::from(class)][lane] += 1;
            }
        }
        block
    }
}

/// The key that was asked for, prepared for comparison with many others.
pub struct Query<'k> {
    key: &'k Key,
    /// For each class, the positions at which the key has it.
    positions: [u64; CLASSES],
    /// One bit for each class in the key.
    present: u64,
}

impl<'k> Query<'k> {
    #[inline(always)]
    pub fn new(key: &'k Key) -> Self {
        let mut query = Self {
            key,
            positions: [0; CLASSES],
            present: 0,
        };
        for (at, &class) in key.classes().iter().enumerate() {
            let class = usize::from(class) % CLASSES;
            query.positions[class] |= 1 << at;
            query.present |= 1 << class;
        }
        query
    }

    #[inline(always)]
    fn positions(&self, class: u8) -> u64 {
        self.positions[usize::from(class) % CLASSES]
    }

    /// How many characters each key of the block has in common with this one, in any order.
    #[inline(always)]
    pub fn shared(&self, block: &Block) -> [u8; LANES] {
        let mut shared = [0; LANES];
        for class in bits(self.present) {
            let (counts, wanted) = (
                &block.counts[class],
                self.positions[class].count_ones() as u8,
            );
            for lane in 0..LANES {
                shared[lane] += counts[lane].min(wanted);
            }
        }
        shared
    }

    /// One bit for each key that would score `level / SCALE` or more if all of `shared` matched.
    #[inline(always)]
    pub fn reaching(&self, block: &Block, shared: &[u8; LANES], level: u16) -> u64 {
        let mut flags = [0; LANES];
        for lane in 0..LANES {
            let total = u16::from(block.lengths[lane] + self.key.len);
            flags[lane] = u8::from(2 * SCALE * u16::from(shared[lane]) >= level * total);
        }
        // The product gathers the low bits of eight bytes in its top byte.
        let gather = |eight| u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        let eights = flags.as_chunks().0.iter().enumerate();
        eights.fold(0, |bits, (at, &eight)| bits | gather(eight) << (8 * at))
    }

    /// Each key's score if its longest common subsequence matched (Hyyrö's bit-parallel algorithm).
    /// Each step waits for the one before, so several keys at once keep the processor busy.
    #[inline(always)]
    pub fn subsequence_bounds<const N: usize>(&self, keys: [&Key; N]) -> [f64; N] {
        let longest = keys.iter().fold(0, |longest, key| key.len().max(longest));
        let mut states = [u64::MAX; N];
        for at in 0..longest.min(WORD) {
            for (state, key) in states.iter_mut().zip(keys) {
                let hits = *state & self.positions(key.classes[at]);
                *state = state.wrapping_add(hits) | (*state - hits);
            }
        }
        std::array::from_fn(|at| {
            ratio(
                states[at].count_zeros() as usize,
                keys[at].len() + self.key.len(),
            )
        })
    }

    /// The exact score.
    #[inline(always)]
    pub fn score(&self, key: &Key) -> f64 {
        if key.spelling.is_some() || self.key.spelling.is_some() {
            return similarity(&key.chars(), &self.key.chars());
        }
        let mut rows = [0; WORD];
        for (row, &class) in rows.iter_mut().zip(key.classes()) {
            *row = self.positions(class);
        }
        let matched = matched_in_rows(&rows[..key.len()], self.key.len());
        ratio(matched, key.len() + self.key.len())
    }
}

/// The positions of the set bits, lowest first.
#[inline(always)]
pub fn bits(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(lowest)
    })
}
