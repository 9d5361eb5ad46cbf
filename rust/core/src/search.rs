//! BM25F postings, whose weights and terms the caller decides.
//!
//! Every sum is taken in the order of the twin, `python/toolmend/_fallback/search.py`, so that
//! the scores and their ties are the same to the bit.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// How many scores are compared with the worst leader at once.
const LANES: usize = 16;

/// One field of every document, as numbered terms.
#[derive(Default)]
pub struct Column {
    pub weight: f64,
    pub terms: Vec<u32>,
    /// How many of `terms` each document has.
    pub lengths: Vec<usize>,
}

impl Column {
    fn usual_length(&self) -> f64 {
        match self.lengths.iter().filter(|&&length| length > 0).count() {
            0 => 1.0,
            filled => self.terms.len() as f64 / filled as f64,
        }
    }
}

/// The documents that have a term, in order, and what it adds to the score of each.
#[derive(Clone, Default)]
struct Posting {
    documents: Vec<u32>,
    scores: Vec<f64>,
}

pub struct Postings {
    postings: Vec<Posting>,
    documents: usize,
}

impl Postings {
    /// `term_weights` has a factor for the rarity of each term that the columns number.
    pub fn new(
        columns: &[Column],
        term_weights: &[f64],
        saturation: f64,
        length_penalty: f64,
    ) -> Self {
        let documents = columns.iter().map(|column| column.lengths.len()).min();
        let documents = documents.unwrap_or(0);
        let mut postings = vec![Posting::default(); term_weights.len()];
        let reader = |column: &Column| (column.usual_length(), 0);
        let mut readers: Vec<_> = columns.iter().map(reader).collect();
        for document in 0..documents {
            for (column, (usual_length, start)) in columns.iter().zip(&mut readers) {
                let length = column.lengths[document];
                let excess = length as f64 / *usual_length - 1.0;
                let share = column.weight / (1.0 + length_penalty * excess);
                for &term in &column.terms[*start..*start + length] {
                    postings[term as usize].add(document as u32, share);
                }
                *start += length;
            }
        }
        for (posting, weight) in postings.iter_mut().zip(term_weights) {
            let having = posting.documents.len() as f64;
            let rarity = ((documents + 1) as f64 / (having + 0.5)).ln() * weight;
            for frequency in &mut posting.scores {
                *frequency = rarity * *frequency / (*frequency + saturation);
            }
            posting.documents.shrink_to_fit();
            posting.scores.shrink_to_fit();
        }
        Self {
            postings,
            documents,
        }
    }

    /// The score of each document, which is zero if it has none of the distinct `terms`.
    pub fn scores(&self, terms: impl Iterator<Item = u32>) -> Vec<f64> {
        let mut postings: Vec<_> = terms.map(|term| &self.postings[term as usize]).collect();
        postings.sort_by_key(|posting| posting.documents.len());
        let mut scores = vec![0.0; self.documents];
        for posting in postings.pop().into_iter().chain(postings) {
            for (&document, score) in posting.documents.iter().zip(&posting.scores) {
                scores[document as usize] += score;
            }
        }
        scores
    }
}

impl Posting {
    fn add(&mut self, document: u32, share: f64) {
        match self.scores.last_mut() {
            Some(frequency) if self.documents.last() == Some(&document) => *frequency += share,
            _ => {
                self.documents.push(document);
                self.scores.push(share);
            }
        }
    }
}

/// The places of up to `limit` scores above zero: highest first, ties in order.
pub fn best(scores: &[f64], limit: usize) -> Vec<usize> {
    // The worst is on top. The bits of positive numbers order as they do.
    let mut leaders = BinaryHeap::new();
    let mut bar = 0.0;
    for (chunk, scores) in scores.chunks(LANES).enumerate() {
        if !scores.iter().fold(false, |any, &score| any | (score > bar)) {
            continue;
        }
        for (lane, &score) in scores.iter().enumerate() {
            if score > bar {
                leaders.push((Reverse(score.to_bits()), chunk * LANES + lane));
                if leaders.len() > limit {
                    leaders.pop();
                }
                if let Some((worst, _)) = leaders.peek().filter(|_| leaders.len() == limit) {
                    bar = f64::from_bits(worst.0);
                }
            }
        }
    }
    let leaders = leaders.into_sorted_vec().into_iter();
    leaders.map(|(_, place)| place).collect()
}

/// The runs of UTF-8 between ASCII characters that are neither letters nor digits.
pub fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
}
