//! Recently seen keys. A tool's parameters recur in every call, and a string that is reused is
//! neither made nor hashed again.

use std::sync::{Mutex, MutexGuard};

use pyo3::prelude::*;

const SLOTS: usize = 4096;

/// Every byte of a short key, with its length.
#[derive(Clone, Copy, PartialEq)]
pub struct Fingerprint([u64; 3], usize);

pub type Slot = Option<(Fingerprint, Py<PyAny>)>;
pub struct Keys(MutexGuard<'static, [Slot; SLOTS]>);

impl Keys {
    /// Never waits: a parse that finds the cache in use does without it.
    #[inline]
    pub fn borrow() -> Option<Self> {
        static CACHE: Mutex<[Slot; SLOTS]> = Mutex::new([const { None }; SLOTS]);
        CACHE.try_lock().ok().map(Self)
    }

    #[inline(always)]
    pub fn slot(&mut self, Fingerprint([head, middle, tail], _): Fingerprint) -> &mut Slot {
        let folded = head ^ middle.rotate_left(13) ^ tail.rotate_left(29);
        let mixed = folded.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        &mut self.0[(mixed >> (64 - SLOTS.ilog2())) as usize]
    }
}

impl Fingerprint {
    /// Reads of fixed size, which may overlap, cover the key without a loop.
    #[inline(always)]
    pub fn of(key: &[u8]) -> Option<Self> {
        let word = |at: usize| key[at..].first_chunk().copied().map(u64::from_le_bytes);
        let half = |at: usize| key[at..].first_chunk().copied().map(u32::from_le_bytes);
        let length = key.len();
        let words = match length {
            8..=24 => [word(0)?, word(length / 2 - 4)?, word(length - 8)?],
            4..8 => [half(0)?, 0, half(length - 4)?].map(u64::from),
            1..4 => [key[0], key[length / 2], key[length - 1]].map(u64::from),
            _ => return None,
        };
        Some(Self(words, length))
    }
}
