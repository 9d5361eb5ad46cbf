//! Tells which of some fixed strings a text holds.

use memchr::memmem::Finder;

pub struct Literals(Vec<Finder<'static>>);

impl Literals {
    pub fn new<T: AsRef<[u8]>>(literals: &[T]) -> Self {
        let finders = literals.iter().map(|each| Finder::new(each).into_owned());
        Self(finders.collect())
    }

    /// The indices of the literals that occur in `text`, in rising order.
    pub fn found_in(&self, text: &[u8]) -> Vec<usize> {
        (0..self.0.len())
            .filter(|&index| self.0[index].find(text).is_some())
            .collect()
    }
}
