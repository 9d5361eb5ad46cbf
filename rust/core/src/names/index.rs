//! The best-scoring keys of a catalogue, found without scoring most of them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::num::NonZero;
use std::ops::Range;
use std::sync::Mutex;
use std::thread;

use smallvec::{SmallVec, smallvec};

use super::bounds::{Block, Key, LANES, Query, SCALE, bits};

/// How far each round of a search lowers the score that a key's histogram must allow.
const LEVEL_STEP: u16 = 16;
const FEW_BLOCKS: usize = 4;
const HIGH_LEVEL: u16 = SCALE / 4 * 3;
/// With no score to beat, every key gets scored: first gather this many for each runner-up.
const CHOICE: usize = 8;
/// How many subsequence bounds are computed side by side.
const ABREAST: usize = 4;
/// A thread takes queries in batches of about this many comparisons, enough to repay its start.
const BATCH_COMPARISONS: usize = 1 << 18;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    /// The key's place in the catalogue.
    pub index: usize,
    pub score: f64,
}

/// A search for the one best key, the commonest, allocates nothing for its answer.
pub type Hits = SmallVec<[Hit; 1]>;

pub struct Index {
    /// Shortest first, so that the keys whose length allows a score lie together.
    keys: Vec<Key>,
    /// Where each of `keys` stands in the catalogue.
    indices: Vec<usize>,
    /// For each length, the number of keys that are shorter.
    shorter: Vec<usize>,
    blocks: Vec<Block>,
}

impl Index {
    pub fn new(keys: Vec<Key>) -> Self {
        let mut numbered: Vec<_> = keys.into_iter().enumerate().collect();
        numbered.sort_by_cached_key(|(_, key)| key.len());
        let (indices, keys): (Vec<_>, Vec<Key>) = numbered.into_iter().unzip();
        let lengths = 0..=keys.last().map_or(0, Key::len);
        let shorter = lengths
            .map(|len| keys.partition_point(|key| key.len() < len))
            .collect();
        let blocks = keys.chunks(LANES).map(Block::new).collect();
        Self {
            keys,
            indices,
            shorter,
            blocks,
        }
    }

    /// Up to `limit` keys that score above `cutoff`: best first, ties in catalogue order.
    pub fn rank(&self, asked: &Key, limit: usize, cutoff: f64) -> Hits {
        self.rank_among(asked, limit, cutoff, |_| true)
    }

    /// `rank` among the keys whose place `is_wanted`, which is asked only about promising keys.
    pub fn rank_among(
        &self,
        asked: &Key,
        limit: usize,
        cutoff: f64,
        is_wanted: impl FnMut(usize) -> bool,
    ) -> Hits {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt") {
            // SAFETY: the processor has the features that the function is compiled for.
            return unsafe { self.rank_avx2(asked, limit, cutoff, is_wanted) };
        }
        self.rank_portable(asked, limit, cutoff, is_wanted)
    }

    /// `rank` for each of `asked`. Its threads end with the call, so a later fork is safe.
    pub fn rank_many(&self, asked: &[Key], limit: usize, cutoff: f64) -> Vec<Hits> {
        let batch = BATCH_COMPARISONS.div_ceil(self.keys.len().max(1024));
        let mut ranked = vec![Hits::new(); asked.len()];
        let batches = Mutex::new(asked.chunks(batch).zip(ranked.chunks_mut(batch)));
        let next_batch = || batches.lock().ok()?.next();
        let work = || {
            while let Some((asked, ranked)) = next_batch() {
                for (key, hits) in asked.iter().zip(ranked) {
                    *hits = self.rank(key, limit, cutoff);
                }
            }
        };
        let threads = match asked.len() / batch {
            0 | 1 => 1,
            full => thread::available_parallelism()
                .map_or(1, NonZero::get)
                .min(full),
        };
        thread::scope(|scope| {
            for _ in 1..threads {
                // A thread that can't start leaves its share to the others.
                let _ = thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
        ranked
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,popcnt")]
    fn rank_avx2(
        &self,
        asked: &Key,
        limit: usize,
        cutoff: f64,
        is_wanted: impl FnMut(usize) -> bool,
    ) -> Hits {
        self.rank_portable(asked, limit, cutoff, is_wanted)
    }

    /// Works down from the most promising keys in rounds, so that good scores are found early
    /// and rule out the rest. Inlined, with the bounds, to be compiled for each instruction set.
    #[inline(always)]
    pub(super) fn rank_portable(
        &self,
        asked: &Key,
        limit: usize,
        cutoff: f64,
        mut is_wanted: impl FnMut(usize) -> bool,
    ) -> Hits {
        if limit == 0 || cutoff.is_nan() {
            return Hits::new();
        }
        let query = Query::new(asked);
        let mut best = Best {
            hits: BinaryHeap::new(),
            limit,
            cutoff,
        };
        // For each block reached so far: its shared characters, and the lanes not yet taken.
        let mut reached: SmallVec<[_; FEW_BLOCKS]> = smallvec![None; self.blocks.len()];
        let mut slots = SmallVec::<[_; 2 * LANES]>::new();
        let mut level = SCALE + 1;
        if self.blocks.len() <= FEW_BLOCKS && best.level() >= HIGH_LEVEL {
            // So few keys reach the cutoff that rounds would cost more than they save.
            level = level.min(best.level().saturating_add(1));
        }
        while level > best.level() {
            level = level.saturating_sub(LEVEL_STEP).max(best.level());
            for at in self.blocks_reaching(asked.len(), level) {
                let block = &self.blocks[at];
                if reached[at].is_none() {
                    let lanes = LANES.min(self.keys.len() - at * LANES);
                    reached[at] = Some((query.shared(block), u64::MAX >> (LANES - lanes)));
                }
                if let Some((shared, waiting)) = &mut reached[at] {
                    let taken = query.reaching(block, shared, level) & *waiting;
                    *waiting ^= taken;
                    let taken = bits(taken).map(|lane| at * LANES + lane);
                    slots.extend(taken.filter(|&slot| is_wanted(self.indices[slot])));
                }
            }
            let enough = best.to_beat().is_some() || slots.len() / CHOICE >= limit - 1;
            if !slots.is_empty() && (enough || level == best.level()) {
                self.score_best_first(&query, &slots, &mut best);
                slots.clear();
            }
        }
        best.into_hits()
    }

    /// Scores the keys at `slots` in order of their subsequence bounds, while those allow a hit.
    #[inline(always)]
    fn score_best_first(&self, query: &Query<'_>, slots: &[usize], best: &mut Best) {
        if let &[slot] = slots {
            let (index, score) = (self.indices[slot], query.score(&self.keys[slot]));
            return best.offer(Hit { index, score });
        }
        let mut bounded = Vec::with_capacity(slots.len());
        for group in slots.chunks(ABREAST) {
            let keys = std::array::from_fn(|at| &self.keys[group[at.min(group.len() - 1)]]);
            for (&slot, score) in group.iter().zip(query.subsequence_bounds::<ABREAST>(keys)) {
                let index = self.indices[slot];
                let bound = Hit { index, score };
                if best.admits(bound) {
                    bounded.push(Reverse((order(bound), slot)));
                }
            }
        }
        // Few of them get scored, so they are not sorted.
        let mut bounded = BinaryHeap::from(bounded);
        while let Some(Reverse((bound, slot))) = bounded.pop() {
            let bound = hit(bound);
            if !best.admits(bound) {
                break;
            }
            let score = query.score(&self.keys[slot]);
            best.offer(Hit { score, ..bound });
        }
    }

    /// The blocks with a key whose length allows it to score `level / SCALE` against `len`.
    fn blocks_reaching(&self, len: usize, level: u16) -> Range<usize> {
        let (level, rest) = (usize::from(level), usize::from(2 * SCALE - level));
        let shortest = len * level / rest;
        let too_long = (len * rest)
            .checked_div(level)
            .map_or(usize::MAX, |longest| longest + 1);
        let slot = |len| self.shorter.get(len).copied().unwrap_or(self.keys.len());
        slot(shortest) / LANES..slot(too_long).div_ceil(LANES)
    }
}

/// Sorts better hits first. Scores are never negative, so their bits order as they do.
type Order = (Reverse<u64>, usize);

fn order(hit: Hit) -> Order {
    (Reverse(hit.score.to_bits()), hit.index)
}

fn hit((Reverse(bits), index): Order) -> Hit {
    let score = f64::from_bits(bits);
    Hit { index, score }
}

/// The best hits so far, the worst of them on top.
struct Best {
    hits: BinaryHeap<Order>,
    limit: usize,
    cutoff: f64,
}

impl Best {
    fn to_beat(&self) -> Option<&Order> {
        self.hits.peek().filter(|_| self.hits.len() == self.limit)
    }

    /// The score that a new hit needs, rounded down to a level.
    fn level(&self) -> u16 {
        let score = self
            .to_beat()
            .map_or(self.cutoff, |worst| f64::from_bits(worst.0.0));
        (score * f64::from(SCALE)) as u16
    }

    fn admits(&self, hit: Hit) -> bool {
        self.to_beat()
            .map_or(hit.score > self.cutoff, |&worst| order(hit) < worst)
    }

    fn offer(&mut self, hit: Hit) {
        if self.admits(hit) {
            if self.hits.len() == self.limit {
                self.hits.pop();
            }
            self.hits.push(order(hit));
        }
    }

    fn into_hits(self) -> Hits {
        self.hits.into_sorted_vec().into_iter().map(hit).collect()
    }
}
