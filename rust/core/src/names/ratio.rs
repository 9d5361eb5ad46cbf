//! Ratcliff-Obershelp similarity, equal to the bit to Python's `difflib.SequenceMatcher.ratio`.

use std::collections::HashMap;
use std::ops::Range;

use super::bounds::bits;

/// The longest text whose positions fit in the bits of a word.
pub const WORD: usize = u64::BITS as usize;

/// From this length of `b`, difflib starts no match at a character that is over 1% of `b`.
const AUTOJUNK_LENGTH: usize = 200;

/// `a[a..a + len]` equals `b[b..b + len]`.
struct Run {
    a: usize,
    b: usize,
    len: usize,
}

/// difflib's `SequenceMatcher(None, a, b).ratio()`, over bytes or code points.
pub fn similarity<T: Copy + Eq + std::hash::Hash>(a: &[T], b: &[T]) -> f64 {
    let matched = if a.len() <= WORD && b.len() <= WORD {
        let mut rows = [0; WORD];
        for (row, item) in rows.iter_mut().zip(a) {
            *row = positions(b, item);
        }
        matched_in_rows(&rows[..a.len()], b.len())
    } else {
        LongMatcher::new(a, b).matched()
    };
    ratio(matched, a.len() + b.len())
}

pub fn ratio(matched: usize, total_length: usize) -> f64 {
    if total_length == 0 {
        return 1.0;
    }
    2.0 * matched as f64 / total_length as f64
}

fn positions<T: Eq>(text: &[T], item: &T) -> u64 {
    let hits = text.iter().map(|other| u64::from(other == item));
    hits.enumerate().fold(0, |bits, (at, hit)| bits | hit << at)
}

/// Counts matched characters, where bit `j` of `rows[i]` says that `a[i] == b[j]`.
#[inline(always)]
pub fn matched_in_rows(rows: &[u64], b_len: usize) -> usize {
    let mut pairs = 0;
    for (at, (row, next)) in rows.iter().zip(rows.iter().skip(1)).enumerate() {
        pairs |= u64::from(row & next >> 1 != 0) << at;
    }
    Rows { rows, pairs }.matched(0..rows.len(), 0..b_len)
}

struct Rows<'r> {
    rows: &'r [u64],
    /// One bit for each row at which a run of two or more starts. Few do.
    pairs: u64,
}

impl Rows<'_> {
    fn matched(&self, mut in_a: Range<usize>, mut in_b: Range<usize>) -> usize {
        let mut matched = 0;
        while !in_a.is_empty() && !in_b.is_empty() {
            let (rows, window) = (&self.rows[..in_a.end], mask(&in_b));
            let mut best = Run { a: 0, b: 0, len: 1 };
            for start in bits(self.pairs & mask(&in_a)) {
                // Only a run that also matches `best.len` characters further on can be longer.
                let Some(further) = rows.get(start + best.len) else {
                    break;
                };
                let mut starts = rows[start] & window & (further & window) >> best.len;
                let (mut len, mut longest) = (0, 0);
                while starts != 0 {
                    (len, longest) = (len + 1, starts);
                    starts &= rows.get(start + len).map_or(0, |row| (row & window) >> len);
                }
                if len > best.len {
                    let b = longest.trailing_zeros() as usize;
                    best = Run { a: start, b, len };
                }
            }
            if best.len == 1 {
                return matched + singles(&rows[in_a.start..], window);
            }
            matched += best.len;
            if in_a.start < best.a && in_b.start < best.b {
                matched += self.matched(in_a.start..best.a, in_b.start..best.b);
            }
            (in_a.start, in_b.start) = (best.a + best.len, best.b + best.len);
        }
        matched
    }
}

/// Where no run is longer than one, each row in turn takes its first match after the last.
fn singles(rows: &[u64], mut window: u64) -> usize {
    let mut matched = 0;
    for row in rows {
        let hits = row & window;
        matched += usize::from(hits != 0);
        // The bits above the lowest hit, or with no hit all of them.
        window &= (hits ^ hits.wrapping_neg()) | u64::from(hits == 0).wrapping_neg();
    }
    matched
}

/// The bits of a range that is not empty.
fn mask(range: &Range<usize>) -> u64 {
    (u64::MAX >> (WORD - range.len())) << range.start
}

/// Matches texts of any length, by following the places where each character occurs in `b`.
struct LongMatcher<'t, T> {
    a: &'t [T],
    b: &'t [T],
    places: HashMap<T, Vec<usize>>,
    /// For each end in `b`: the step that last found a run ending there, and that run's length.
    runs: Vec<(u64, usize)>,
    step: u64,
}

impl<'t, T: Copy + Eq + std::hash::Hash> LongMatcher<'t, T> {
    fn new(a: &'t [T], b: &'t [T]) -> Self {
        let mut places: HashMap<T, Vec<usize>> = HashMap::new();
        for (at, &item) in b.iter().enumerate() {
            places.entry(item).or_default().push(at);
        }
        if b.len() >= AUTOJUNK_LENGTH {
            places.retain(|_, found| found.len() <= b.len() / 100 + 1);
        }
        let runs = vec![(0, 0); b.len() + 1];
        Self {
            a,
            b,
            places,
            runs,
            step: 0,
        }
    }

    fn matched(mut self) -> usize {
        let mut matched = 0;
        let mut pending = vec![(0..self.a.len(), 0..self.b.len())];
        while let Some((in_a, in_b)) = pending.pop() {
            if in_a.is_empty() || in_b.is_empty() {
                continue;
            }
            let run = self.longest(&in_a, &in_b);
            if run.len > 0 {
                matched += run.len;
                pending.push((in_a.start..run.a, in_b.start..run.b));
                pending.push((run.a + run.len..in_a.end, run.b + run.len..in_b.end));
            }
        }
        matched
    }

    fn longest(&mut self, in_a: &Range<usize>, in_b: &Range<usize>) -> Run {
        let mut best = Run {
            a: in_a.start,
            b: in_b.start,
            len: 0,
        };
        // Skipping a step leaves the last search's runs behind without clearing them.
        self.step += 1;
        for i in in_a.clone() {
            self.step += 1;
            let places = self.places.get(&self.a[i]).map_or(&[][..], Vec::as_slice);
            let before = |end| places.partition_point(|&at| at < end);
            let known = best.len;
            // Backwards, so that each run is read before this step overwrites it.
            for &j in places[before(in_b.start)..before(in_b.end)].iter().rev() {
                let (step, len) = self.runs[j];
                let len = if step + 1 == self.step { len + 1 } else { 1 };
                self.runs[j + 1] = (self.step, len);
                if len > known && len >= best.len {
                    best = Run {
                        a: i + 1 - len,
                        b: j + 1 - len,
                        len,
                    };
                }
            }
        }
        // Popular characters start no run, but they do extend one.
        let equal = |(x, y): &(&T, &T)| x == y;
        let (a_before, b_before) = (&self.a[in_a.start..best.a], &self.b[in_b.start..best.b]);
        let left = a_before
            .iter()
            .rev()
            .zip(b_before.iter().rev())
            .take_while(equal)
            .count();
        let (a_on, b_on) = (&self.a[best.a..in_a.end], &self.b[best.b..in_b.end]);
        let right = a_on.iter().zip(b_on).take_while(equal).count();
        Run {
            a: best.a - left,
            b: best.b - left,
            len: left + right,
        }
    }
}
