//! Finds the words of a catalogue that are one edit from a misspelt one.

/// Words of ASCII letters, shortest first.
pub struct Vocabulary {
    words: Vec<String>,
    /// The set of letters in each word. One edit changes at most two of its members.
    letters: Vec<u32>,
}

impl Vocabulary {
    pub fn new(mut words: Vec<String>) -> Self {
        words.sort_by_key(String::len);
        let letters = words.iter().map(|word| letter_set(word)).collect();
        Self { words, letters }
    }

    /// The words one edit from `written`, in alphabetical order.
    pub fn near(&self, written: &str) -> Vec<&str> {
        let shorter_than = |len| self.words.partition_point(|word| word.len() < len);
        let span = shorter_than(written.len().saturating_sub(1))..shorter_than(written.len() + 2);
        let wanted = letter_set(written);
        let without_lowest = |set: u32| set & set.wrapping_sub(1);
        let mut near: Vec<_> = (self.letters[span.clone()].iter().zip(&self.words[span]))
            .filter(|&(letters, _)| without_lowest(without_lowest(letters ^ wanted)) == 0)
            .map(|(_, word)| word.as_str())
            .filter(|word| one_edit_apart(word.as_bytes(), written.as_bytes()))
            .collect();
        near.sort_unstable();
        near
    }
}

fn letter_set(word: &str) -> u32 {
    word.bytes().fold(0, |set, letter| set | 1 << (letter % 32))
}

/// Whether a letter was added, dropped or changed, or two neighbours were swapped.
fn one_edit_apart(a: &[u8], b: &[u8]) -> bool {
    let same = a.iter().zip(b).take_while(|(x, y)| x == y).count();
    match (&a[same..], &b[same..]) {
        ([_, rest @ ..], other) | (other, [_, rest @ ..]) if rest == other => true,
        ([w, x, a @ ..], [y, z, b @ ..]) if (w, x) == (z, y) && a == b => true,
        ([_, a @ ..], [_, b @ ..]) => a == b,
        _ => false,
    }
}
